"""Times whole MoE layers, from tokens and top-k ids to the summed output, beside vLLM's.

Several layers run in turn in a CUDA graph, each with its own weights and routing, and every token
of the last is checked against float32. The peer is the fastest back end of the installed vLLM that
loads and is right. Without a GPU, tiny layers of qgemm's are checked.
"""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from moe_suite.cases import MODELS, PEERS, Batch, Model
from moe_suite.worker import OURS
from qgemm_suite import serving
from qgemm_suite.errors import LostError, RunError
from qgemm_suite.isolation import IsolatedProcess

Processes = dict[str, IsolatedProcess]


def prepare(model: Model, name: str, process: IsolatedProcess, has_gpu: bool) -> bool:
    try:
        process.call("moe_suite.worker:prepare", model, name, has_gpu)
    except RunError as error:
        print(f"moe/{model.name}: {name} does not run: {error}", flush=True)
        process.close()
        return False
    return True


def measure(model: Model, name: str, process: IsolatedProcess) -> dict[Batch, float]:
    """Its time for each batch that it gets right."""
    times = {}
    for batch in model.batches:
        try:
            us = process.call("moe_suite.worker:measure", batch)
        except RunError as error:
            print(f"moe/{model.name}/{batch}: {name} failed: {error}", flush=True)
            if isinstance(error, LostError):
                break
        else:
            assert isinstance(us, float)
            times[batch] = us
    process.close()
    return times


def compare(model: Model, processes: Processes, path: Path) -> bool:
    """Returns whether qgemm was right at every batch."""
    times = {name: measure(model, name, process) for name, process in processes.items()}
    ours, rows = times.pop(OURS, {}), []
    for batch in model.batches:
        case, us = f"moe/{model.name}/{batch}", ours.get(batch)
        peers = {name: each[batch] for name, each in times.items() if batch in each}
        line = f"{case:28}" + (f"{us:8.1f} us" if us else f"{'':11}")
        if us and peers:
            best = min(peers, key=peers.__getitem__)
            line += f"{peers[best] / us:6.2f}x"
            figures = {"us": f"{us:.2f}", "peer_us": f"{peers[best]:.2f}"}
            rows.append({"case": case, **figures, "peer": f"vllm-{best}"})
        print(line, *(f"{name} {each:.1f}" for name, each in peers.items()), sep="  ", flush=True)
    if rows:
        serving.update(path, rows)
    return len(ours) == len(model.batches)


def form_waves(models: list[Model], memory: float) -> list[list[Model]]:
    """The models of a wave fit the card together."""
    waves: list[list[Model]] = []
    for model in models:
        if not waves or sum(each.estimate_memory() for each in (*waves[-1], model)) > memory:
            waves.append([])
        waves[-1].append(model)
    return waves


def run_wave(models: list[Model], peers: Sequence[str], patience: float, path: Path) -> bool:
    """All compile at once, and then each has the card to itself."""
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(len(models) * (1 + len(peers))))
        started = {}
        for model in models:
            for name in (OURS, *(each for each in model.peers if each in peers)):
                process = stack.enter_context(closing(IsolatedProcess(patience)))
                started[model, name] = process, pool.submit(prepare, model, name, process, True)
        ready: dict[Model, Processes] = {model: {} for model in models}
        for (model, name), (process, future) in started.items():
            if future.result():
                ready[model][name] = process
        passed = [compare(model, processes, path) for model, processes in ready.items()]
    return all(passed)


def parse_arguments() -> argparse.Namespace:
    default = Path(__file__).parent / "results/serving.csv"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--tokens", type=int, nargs="+", help="instead of each model's batches")
    parser.add_argument("--results", type=Path, default=default, help="the CSV file to update")
    parser.add_argument(
        "--patience", type=float, default=600, help="seconds for a library to compile (600)"
    )
    arguments = parser.parse_args()
    if min(arguments.tokens or [1]) < 1:
        parser.error("--tokens must be at least 1")
    if not arguments.results.parent.is_dir():
        parser.error(f"--results: there is no folder {arguments.results.parent}")
    return arguments


def main() -> int:
    arguments, has_gpu = parse_arguments(), torch.cuda.is_available()
    models = [MODELS[name] for name in dict.fromkeys(arguments.models)]
    models = [model if has_gpu else model.shrink() for model in models]
    if arguments.tokens:
        models = [replace(model, batches=tuple(map(Batch, arguments.tokens))) for model in models]
    if not has_gpu:
        with closing(IsolatedProcess(arguments.patience)) as process:
            right = [prepare(model, OURS, process, has_gpu) for model in models]
        print(f"{sum(right)} of {len(right)} layers are right; not timed without a GPU")
        return int(not all(right))

    print(torch.cuda.get_device_name(), flush=True)
    peers = arguments.peers
    if peers and not importlib.util.find_spec("vllm"):
        print("vLLM is not installed, so there is no peer, and no row is saved")
        peers = ()
    waves = form_waves(models, 0.9 * torch.cuda.get_device_properties(0).total_memory)
    passed = [run_wave(wave, peers, arguments.patience, arguments.results) for wave in waves]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
