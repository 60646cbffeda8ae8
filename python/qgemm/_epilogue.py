"""Turning a Python function into the epilogue of a GEMM."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qgemm import _elementwise  # noqa: F401 - it gives `Value` its methods.
from qgemm._dialect import (
    EVEN,
    FIRST_HALF,
    NUMBER,
    WHOLE,
    Feed,
    Form,
    Step,
    write_epilogue,
    write_number,
)
from qgemm._fingerprint import take_fingerprint
from qgemm._texts import append, describe_result
from qgemm._tracing import Tape, Value, apply, find_form

Epilogue = Callable[..., Tensor]
Operands = Sequence[Tensor | float]

_MOST_TRACES = 4096


class _Trace(NamedTuple):
    problem: str
    # The operands that the epilogue adds, and where each comes from.
    names: tuple[str, ...]
    feeds: tuple[Feed, ...]
    forms: tuple[Form, ...]
    numbers: tuple[float, ...]


_traces: dict[Hashable, _Trace] = {}
# For each GEMM and list of steps: the numbers that it first had, and those that have kept.
_numbers: dict[Hashable, tuple[tuple[str, ...], tuple[str | None, ...]]] = {}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _join(
    gemm: str,
    steps: tuple[Step, ...],
    forms: tuple[Form, ...],
    numbers: tuple[float, ...],
    width: int,
    experts: int,
) -> tuple[str, tuple[str, ...], tuple[Feed, ...]]:
    """Numbers are compiled in. One that changes becomes an operand, or each value would compile."""
    bits = tuple(map(write_number, numbers))
    first, kept = _numbers.setdefault((gemm, steps, forms), (bits, bits))
    if bits == first:
        kept = first
    else:
        kept = tuple(old if old == new else None for old, new in zip(kept, bits, strict=True))
        _numbers[gemm, steps, forms] = first, kept
    text, feeds = write_epilogue(steps, forms, kept, width, experts)
    return *append(gemm, text), feeds


def _trace(gemm: str, epilogue: Epilogue, operands: Sequence[Form | float], tape: Tape) -> _Trace:
    dtype, width = describe_result(gemm)
    y = tape.add_input(("row", width, dtype))
    given = [tape.add_input(each) if isinstance(each, tuple) else each for each in operands]
    result: object = epilogue(y, *given)
    if not isinstance(result, Value):
        raise TypeError(
            f"the epilogue returns a {type(result).__name__}, "
            "but must return one tensor that comes from the GEMM's result"
        )
    if result.width not in (width, width / 2):
        raise ValueError(f"the epilogue gives {result.width} columns, but the GEMM has {width}")
    apply("same", result)
    forms, numbers = tuple(tape.forms), tuple(tape.numbers)
    problem, names, feeds = _join(
        gemm, tuple(tape.steps), forms, numbers, result.width, tape.experts
    )
    return _Trace(problem, names, feeds, forms, numbers)


def _feed(
    tensor: Tensor, form: Form, part: int, axes: Sequence[int], device: torch.device
) -> Tensor:
    unit, width, dtype = form
    if tensor.ndim == 0:
        # As in PyTorch, a scalar may have any type and be on the CPU.
        return tensor.to(device if tensor.is_cpu else tensor.device, dtype)
    if tensor.dtype != dtype:
        tensor = tensor.to(dtype)
    if unit == "expanded":
        tensor = tensor.expand(*axes, width)
    if part == WHOLE:
        return tensor
    if part >= EVEN:
        return tensor[..., part - EVEN :: 2]
    return tensor[..., : width // 2] if part == FIRST_HALF else tensor[..., width // 2 :]


def append_epilogue(
    gemm: str,
    epilogue: Epilogue,
    operands: Operands,
    axes: Sequence[int],
    experts: int,
    device: torch.device,
) -> tuple[str, dict[str, Tensor]]:
    """Returns the whole problem, and the inputs that the epilogue adds."""
    if not callable(epilogue):
        raise TypeError(f"the epilogue is a {type(epilogue).__name__}, but must be a function")
    tensors: list[Tensor] = []
    given: list[Form | float] = []
    for index, each in enumerate(operands):
        if isinstance(each, Tensor):
            tensors.append(each)
            given.append(find_form(each, axes, experts, f"operand {index}"))
        elif isinstance(each, (int, float)):
            given.append(each)
        else:
            raise TypeError(
                f"operand {index} is a {type(each).__name__}, but must be a tensor or a number"
            )

    # torch.compile keeps its own guards on what the function reads.
    key = None if torch.compiler.is_compiling() else take_fingerprint(epilogue)
    if key is not None:
        key = key, gemm, *[each if isinstance(each, tuple) else repr(each) for each in given]
    trace = None if key is None else _traces.get(key)
    if trace is None:
        tape = Tape(axes, experts)
        trace = _trace(gemm, epilogue, given, tape)
        tensors += tape.captured
        if key is not None and not tape.captured and not tape.has_shown_rows:
            if len(_traces) >= _MOST_TRACES:
                _traces.clear()
            _traces[key] = trace

    inputs = {}
    for name, (index, part) in zip(trace.names, trace.feeds, strict=True):
        if part == NUMBER:
            number = trace.numbers[index]
            inputs[name] = torch.full((), number, dtype=torch.float32, device=device)
        else:
            inputs[name] = _feed(tensors[index - 1], trace.forms[index], part, axes, device)
    return trace.problem, inputs
