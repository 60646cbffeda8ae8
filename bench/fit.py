"""Fits the cost model's constants to the CSV files of `qgemm-bench --sweep`, and rewrites them.

A loss is how much longer the model's pick for a shape takes than the fastest that was measured.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from cost_fit import report
from cost_fit.model import Model
from cost_fit.shapes import Shapes
from cost_fit.solver import fit
from cost_fit.sweeps import read_sweeps
from cost_fit.table import read_table, write_table
from qgemm_suite.errors import InputError, RunError

ROOT = Path(__file__).resolve().parents[1]


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="+", type=Path, metavar="CSV")
    parser.add_argument("--dry-run", action="store_true", help="report, but leave the table alone")
    parser.add_argument("--seed", type=int, default=0, help="chooses the held-out shapes (0)")
    parser.add_argument(
        "--table",
        type=Path,
        default=ROOT / "lib/Schedule/CostConstants.def",
        help="the constants to start from and to rewrite (the compiler's)",
    )
    parser.add_argument(
        "--tool",
        type=Path,
        default=ROOT / "build/bin/qgemm-estimate",
        help="the built estimators (build/bin/qgemm-estimate)",
    )
    return parser.parse_args(arguments)


def fit_and_report(
    model: Model, shapes: Shapes, present: Mapping[str, float], seed: int
) -> dict[str, float]:
    def compare(values: Mapping[str, float]) -> report.Losses:
        # The pick is the compiler's, which shuns what may spill.
        estimates = (model.spill_risks * model.estimate(each) for each in (present, values))
        return report.Losses(*map(shapes.get_losses, estimates))

    print(f"{len(shapes.rows)} timings of {len(shapes.shapes)} shapes", flush=True)
    values = dict(present)
    if (held := shapes.hold_out(seed)).any():
        values = fit(model, shapes, np.repeat(~held, shapes.sizes), present, values)
        print("\nLoss on held-out shapes, after a fit to the others:\n")
        print(report.summarize(shapes, compare(values), held), flush=True)

    values = fit(model, shapes, np.full(len(shapes.rows), True), present, values)
    losses = compare(values)
    print(
        "\nLoss on all shapes, after a fit to all:",
        report.summarize(shapes, losses, np.ones_like(held)),
        "The worst shapes:",
        report.list_worst(shapes, losses),
        "The constants that moved most:",
        report.list_moves(present, values),
        report.describe_errors(shapes, model.estimate(present), model.estimate(values)),
        sep="\n\n",
    )
    return values


def run(options: argparse.Namespace) -> None:
    present = read_table(options.table)
    rows = read_sweeps(options.sweeps)
    with closing(Model(options.tool, rows)) as model:
        if odd := present.keys() ^ set(model.constants):
            raise InputError(
                f"only one of {options.table} and {options.tool} has {min(odd)}; build it again"
            )
        values = fit_and_report(model, Shapes(rows), present, options.seed)
    if not options.dry_run:
        write_table(options.table, values)
        print(f"Wrote {options.table}.")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        run(parse_arguments(arguments))
    except (InputError, RunError, OSError, UnicodeDecodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, RunError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
