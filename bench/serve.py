"""Times whole models in the installed vLLM, with its default kernels and with QGEMM=1.

The models have random weights. Both engines must give the same log-probabilities.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from engine_suite.models import MODELS
from qgemm_suite import serving
from qgemm_suite.errors import RunError
from qgemm_suite.isolation import IsolatedProcess

# The default engine, and qgemm's.
Pair = list[IsolatedProcess]


def call(process: IsolatedProcess, function: str, *arguments: object) -> Any:  # noqa: ANN401
    return process.call(f"engine_suite.vllm_worker:{function}", *arguments)


def compare(name: str, pair: Pair, path: Path) -> None:
    theirs, ours = (call(process, "score") for process in pair)
    difference = statistics.fmean(abs(a - b) for a, b in zip(theirs, ours, strict=True))
    print(f"vllm/{name}: log-probabilities differ by {difference:.4f}", flush=True)
    if not difference <= MODELS[name].bound:
        raise RunError(f"that is more than {MODELS[name].bound}")
    theirs, ours = (call(process, "measure") for process in pair)
    rows = []
    for batch, us in ours.items():
        case, peer = f"vllm/{name}/{batch}", theirs[batch]
        print(
            f"{case:28}{us / 1000:9.3f} ms{peer / us:6.2f}x  default {peer / 1000:.3f}", flush=True
        )
        rows.append({"case": case, "us": f"{us:.0f}", "peer_us": f"{peer:.0f}", "peer": "vllm"})
    serving.update(path, rows)


def run_wave(names: list[str], arguments: argparse.Namespace) -> bool:
    """Their engines start together, and then each has the card to itself."""
    passed = True
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(2 * len(names)))
        pairs, starts = {}, {}
        for name in names:
            pairs[name] = [
                stack.enter_context(closing(IsolatedProcess(arguments.patience))) for _ in range(2)
            ]
            starts[name] = [
                pool.submit(call, process, "start", MODELS[name].config, bool(index))
                for index, process in enumerate(pairs[name])
            ]
        pool.shutdown()
        for name in names:
            try:
                theirs, ours = (start.result() for start in starts[name])
                print(f"vllm/{name}: started in {ours:.0f} s, default {theirs:.0f} s", flush=True)
                compare(name, pairs[name], arguments.results)
            except RunError as error:
                print(f"vllm/{name} failed: {error}", flush=True)
                passed = False
    return passed


def plan_waves(names: list[str]) -> list[list[str]]:
    room = torch.cuda.get_device_properties(0).total_memory / 2**30
    waves: list[list[str]] = []
    for name in names:
        if not waves or 2 * sum(MODELS[each].gibibytes for each in (*waves[-1], name)) > room:
            waves.append([])
        waves[-1].append(name)
    return waves


def main() -> int:
    default = Path(__file__).parent / "results/serving.csv"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--results", type=Path, default=default, help="the CSV file to update")
    parser.add_argument(
        "--patience", type=float, default=900, help="seconds for an engine to start (900)"
    )
    arguments = parser.parse_args()
    if not arguments.results.parent.is_dir():
        parser.error(f"--results: there is no folder {arguments.results.parent}")
    if not torch.cuda.is_available():
        parser.error("it needs a GPU")
    print(torch.cuda.get_device_name(), flush=True)
    passed = [run_wave(wave, arguments) for wave in plan_waves([*dict.fromkeys(arguments.models)])]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
