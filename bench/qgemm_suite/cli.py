"""Checks and times a suite on a GPU, beside the other libraries that are installed."""

import argparse
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import fields
from pathlib import Path

from . import serving
from .batches import list_means
from .errors import InputError, RunError
from .peers import VARIANTS, choose_peers, is_ours
from .plots import save_plots
from .report import format_report
from .results import Results, Row, read_rows
from .run import Omission, Run
from .suites import SCHEMES, Choice, list_cases
from .worker import Worker

# Each job holds a CUDA context and a layer on the card.
MOST_DEFAULT_JOBS = 16


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number in range")
    return int(text)


def size(text: str) -> int:
    if count(text) == 0:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def add_suite_flags(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, what: str, about: str, kind: Callable[[str], object] = str) -> None:
        parser.add_argument(flag, nargs="+", default=[], metavar=what, help=about, type=kind)

    add_list("--schemes", "NAME", "replace the suite's; 'scored' is those with recorded peers")
    add_list(
        "--models", "NAME", "whose layers w4a8 and formats take, or 'all' (Llama-3.1-8B-Instruct)"
    )
    add_list("--tp-sizes", "PARTS", "the sizes of tensor parallelism (1)", size)
    for axis in "mnk":
        add_list(f"-{axis}", axis.upper(), f"replace the suite's values of {axis.upper()}", size)
    add_list("--peers", "NAME", "peers or their packages, or 'none' (all)")
    parser.add_argument(
        "--variants", nargs="+", default=[], choices=VARIANTS, help="also time these forms of qgemm"
    )
    parser.add_argument(
        "--baseline", type=Path, metavar="TOOL", help="also time another build's qgemm-bench"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="CSV", help="where rows go (SUITE.csv)"
    )
    parser.add_argument("--fresh", action="store_true", help="replace that file, and do not resume")
    parser.add_argument(
        "--jobs",
        type=count,
        default=min(len(os.sched_getaffinity(0)), MOST_DEFAULT_JOBS),
        help="processes that fill the peers' caches first; 0 if they are full (%(default)s)",
    )
    parser.add_argument("--list", action="store_true", help="print the shapes, and time nothing")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="qgemm-suite", description=__doc__)
    commands = parser.add_subparsers(dest="suite", required=True)
    for suite, schemes in SCHEMES.items():
        add_suite_flags(commands.add_parser(suite, help=", ".join(schemes)))
    report = commands.add_parser("report", help="tables and plots of saved results; needs no GPU")
    report.add_argument("files", nargs="+", type=Path, metavar="CSV")
    report.add_argument(
        "--serving", type=Path, metavar="CSV", help="put the means of every-m and prefill there"
    )
    for command in commands.choices.values():
        plots = command.add_mutually_exclusive_group()
        plots.add_argument("--plots", type=Path, metavar="FOLDER", help="(beside the CSV)")
        plots.add_argument("--no-plots", action="store_true")
    return parser


def choose_plot_folder(options: argparse.Namespace, table: Path) -> Path | None:
    if options.no_plots:
        return None
    folder: Path = options.plots or table.parent / f"{table.stem}-plots"
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot put plots in {folder}: {nearest} is not a writable folder")
    return folder


def present(rows: Sequence[Row], plots: Path | None) -> None:
    print(format_report(rows), flush=True)
    if plots and rows:
        save_plots(rows, plots)
        print(f"Plots are in {plots}", file=sys.stderr)


def explain(omissions: Sequence[Omission]) -> None:
    alike = defaultdict(list)
    for omission in omissions:
        alike[omission.peer, omission.reason].append(omission.case)
    for (peer, reason), cases in alike.items():
        where = f" on {cases[0]}" if cases[0] else ""
        more = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
        level = "error" if is_ours(peer) else "warning"
        print(f"{level}: {peer} is left out{where}{more}: {reason}", file=sys.stderr)


def run_suite(options: argparse.Namespace, worker: Worker, baseline: Worker | None) -> int:
    choice = Choice(**{field.name: getattr(options, field.name) for field in fields(Choice)})
    peers = choose_peers(options.peers or ["all"])
    cases = list_cases(choice, worker.list_standard_cases)
    if options.list:
        for case in cases:
            worker.describe(case)
        for case in cases:
            print(case.scheme, case.m, case.n, case.k, case.groups)
        return 0
    output = options.output or Path(f"{options.suite}.csv")
    results = Results(output, options.fresh)
    plots = choose_plot_folder(options, output)
    run = Run(worker, results, cases, peers, list(dict.fromkeys(options.variants)), baseline)
    try:
        run.finish(options.jobs)
        present([row for row in results.rows.values() if row.case in run.descriptions], plots)
    finally:
        explain(run.omissions)
        if results.rows:
            print(f"Rows are in {output}", file=sys.stderr)
    return int(any(is_ours(omission.peer) for omission in run.omissions))


def main(tool: Path, arguments: Sequence[str] | None = None) -> int:
    """`tool` is qgemm-bench. Returns 0, 1 if a kernel of ours failed, or 2 for bad input."""
    options = make_parser().parse_args(arguments)
    # Lets a time limit remove the temporary files and stop the other processes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.suite == "report":
            rows = [row for file in options.files for row in read_rows(file)]
            if not rows:
                raise InputError("there are no rows to report")
            present(rows, choose_plot_folder(options, options.files[0]))
            if options.serving:
                serving.update(options.serving, list_means(rows))
            return 0
        other = closing(Worker(options.baseline.absolute())) if options.baseline else nullcontext()
        with closing(Worker(tool)) as worker, other as baseline:
            return run_suite(options, worker, baseline)
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("interrupted; run it again, without --fresh, to go on", file=sys.stderr)
        return 130
