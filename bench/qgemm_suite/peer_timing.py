"""Checks and times a peer. This runs in a process of its own, which a peer may ruin."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file
from torch import Tensor

from .cases import Case
from .errors import LostError, RunError, UnavailableError
from .isolation import summarize
from .kernel import Kernel, measure_error
from .operands import Description, Operands
from .results import Timing
from .stopwatch import time_kernel


def load_adapter(name: str) -> Callable[[Operands], Kernel]:
    if not torch.cuda.is_available():
        raise UnavailableError("torch finds no GPU")
    try:
        adapter = pkgutil.resolve_name(f"{__package__}.adapters.{name}")
    except Exception as error:
        raise UnavailableError(f"cannot be loaded: {summarize(error)}") from error
    return cast("Callable[[Operands], Kernel]", adapter)


@cache
def get_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def use_card() -> Iterator[None]:
    """Leaves the card idle, or says that this process has lost it."""
    try:
        with torch.cuda.stream(get_stream()), torch.no_grad():
            # A library may have allowed TF32, which the reference must not use.
            torch.set_float32_matmul_precision("highest")
            yield
    finally:
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise LostError(summarize(error)) from error


@lru_cache(maxsize=1)
def load_weights(path: Path, layer: object) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """And a place for what adapters make of them. The file changes with `layer`."""
    torch.cuda.empty_cache()
    return dict(load_file(path, "cuda")), {}


def time_peer(name: str, case: Case, description: Description, files: tuple[Path, Path]) -> Timing:
    adapter = load_adapter(name)
    with use_card():
        weights, packed = load_weights(files[0], case.layer)
        raw = weights | load_file(files[1], "cuda")
        operands = replace(Operands.from_bytes(case, description, raw), packed=packed)
        kernel = adapter(operands)
        operands = kernel.operands or operands
        error = measure_error(operands, kernel.decode(kernel.launch(*kernel.rotated)))
        try:
            (median, low, high), output = time_kernel(kernel, operands)
        except Exception as failure:
            # A capture that fails leaves the stream and the allocator in the middle of it.
            raise LostError(f"while timed: {summarize(failure)}") from failure
        try:
            measure_error(operands, kernel.decode(output))
        except RunError as failure:
            raise RunError(f"after timing, {failure}") from failure
        return Timing(median, low, high, error)


def load_peer(name: str) -> None:
    """Gets the seconds that imports and cuBLAS take out of the way."""
    load_adapter(name)
    with use_card():
        square = torch.ones(256, 256, device="cuda")
        (square @ square).norm()


def warm_peer(name: str, case: Case, description: Description) -> None:
    adapter = load_adapter(name)
    with use_card():
        kernel = adapter(Operands.make_blank(case, description, "cuda"))
        kernel.launch(*kernel.rotated)
    del kernel
    torch.cuda.empty_cache()
