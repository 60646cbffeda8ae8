"""What a plug-in does once a model is loaded."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch


def compile_together(calls: Iterable[Callable[[], object]], device: torch.device) -> None:
    """Makes each call on a thread of its own, so that their kernels compile side by side."""

    def run(call: Callable[[], object]) -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        call()

    # The simulator has nothing to gain, and would run whole layers.
    if device.type == "cuda":
        with ThreadPoolExecutor() as pool:
            list(pool.map(run, calls))
        torch.cuda.synchronize(device)


def warm_up_layers(layers: Iterable[Any], device: torch.device) -> None:
    """Compiles the kernels of layers that we took, once for those that are alike."""
    distinct = {layer.quant_method.identify_kernels(layer): layer for layer in layers}.values()
    calls = [functools.partial(layer.quant_method.warm_up, layer) for layer in distinct]
    compile_together(calls, torch.empty(0, device=device).device)


def explain_unknown(method: object) -> str:
    """Why a layer stays with a method or scheme that has no reader."""
    name = type(method).__name__
    return "not quantised" if name.startswith("Unquantized") else f"qgemm does not read {name}"


def summarize(reasons: Iterable[str | None]) -> str:
    """The start-up line. A layer's reason is None if qgemm took it."""
    counts = Counter(reasons)
    total, taken = counts.total(), counts.pop(None, 0)
    left = "".join(f"; left {count}: {reason}" for reason, count in counts.most_common())
    return f"qgemm took {taken} of {total} layers{left}"
