"""Recording what an epilogue does, by calling it on stand-ins. torch.compile traces this too."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from qgemm._dialect import FLOATS, Form, Step
from qgemm._library import UnsupportedError
from qgemm._texts import specialize

# By PyTorch's name for a function or a method: what records it.
RULES: dict[str, Callable[..., Any]] = {}

_OVERWRITTEN = -1


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"an epilogue cannot fuse {what}")


def find_form(tensor: Tensor, axes: Sequence[int], experts: int, name: str) -> Form:
    """How it is repeated over a result whose leading axes are those."""
    is_taken = tensor.dtype in FLOATS or tensor.dtype == torch.bool
    if tensor.ndim == 0 and not tensor.is_complex():
        return "tensor", 1, tensor.dtype if is_taken else torch.float32
    if not is_taken:
        raise TypeError(f"{name} is {tensor.dtype}, but must be bfloat16, float16, float32 or bool")
    leading, width = tensor.shape[:-1], specialize(tensor.shape[-1])
    if leading and leading == axes:
        return "row", width, tensor.dtype
    if len(leading) <= max(len(axes), 1):
        if all(size == 1 for size in leading):
            return "tensor", width, tensor.dtype
        if experts and leading == (experts, 1):
            return "expert", width, tensor.dtype
        if not experts and leading == (math.prod(axes),):
            return "row", width, tensor.dtype
        pairs = zip(leading[::-1], axes[::-1], strict=False)
        if axes and all(size == 1 or size == wanted for size, wanted in pairs):
            return "expanded", width, tensor.dtype
    raise ValueError(
        f"{name} has shape {list(tensor.shape)}, which does not broadcast to rows of {list(axes)}"
    )


class Tape:
    """Steps, each an op and the indices of its arguments. Input 0 is the GEMM's result."""

    def __init__(self, axes: Sequence[int], experts: int) -> None:
        self.axes = axes
        self.experts = experts
        self.steps: list[Step] = []
        self.forms: list[Form] = []
        self.numbers: list[float] = []
        # Tensors that the function found by itself. They follow its arguments.
        self.captured: list[Tensor] = []
        self.has_shown_rows = False

    def record(self, op: str, *arguments: int) -> int:
        self.steps.append((op, arguments))
        return len(self.steps) - 1

    def add_input(self, form: Form) -> "Value":
        unit, width, dtype = form
        # Kernels read a mask as zeros and ones.
        self.forms.append((unit, width, torch.bfloat16) if dtype == torch.bool else form)
        step = self.record("input", len(self.forms) - 1)
        if dtype == torch.bool:
            step = self.record("ne", step, self.add_number(0))
        value = Value(self, step, width, dtype)
        value.is_operand = len(self.forms) > 1
        # As in PyTorch, a scalar does not widen the type of what it meets.
        value.is_scalar = unit == "tensor" and width == 1
        return value

    def add_number(self, number: float) -> int:
        self.numbers.append(float(specialize(number)))
        return self.record("number", len(self.numbers) - 1)

    def lift(self, argument: object) -> object:
        if not isinstance(argument, Tensor):
            return argument
        self.captured.append(argument)
        name = "a tensor that the epilogue uses"
        return self.add_input(find_form(argument, self.axes, self.experts, name))


class Value:
    """Stands for a tensor. `dtype` is the one that PyTorch would give it, but it is held in F32."""

    def __init__(self, tape: Tape, step: int, width: int, dtype: torch.dtype) -> None:
        self.tape = tape
        self.step = step
        self.width = width
        self.dtype = dtype
        self.is_operand = False
        self.is_scalar = False
        # Its views and which parts they are; and all that shares elements with it.
        self.parts: list[tuple[Value, int]] = []
        self.aliases: list[Value] = []

    def read(self) -> int:
        if self.step == _OVERWRITTEN:
            refuse("a read of a tensor after an op in place on a view of it")
        return self.step

    def assign(self, result: "Value") -> "Value":
        if self.is_operand:
            refuse("an op in place on an operand")
        if result.width != self.width or (result.dtype == torch.bool) != (self.dtype == torch.bool):
            refuse("an op in place that changes a shape or a type")
        self.step = result.read()
        for alias in self.aliases:
            alias.step = _OVERWRITTEN
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        if self.is_operand:
            refuse("the shape of an operand")
        self.tape.has_shown_rows = True
        return (*self.tape.axes, self.width)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[object] = (),
        keywords: Mapping[str, object] | None = None,
    ) -> object:
        return call(function.__name__, arguments, keywords or {})

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"a tensor has no attribute {name!r}")
        refuse(f"'{name}'")

    def __bool__(self) -> bool:
        refuse("a branch on a tensor's values; use torch.where")

    def __float__(self) -> float:
        refuse("a tensor's conversion to a number")


def _find_tape(arguments: Sequence[object]) -> Tape:
    for each in arguments:
        if isinstance(each, Value):
            return each.tape
    refuse("an op that has none of its tensors as an argument")


def call(name: str, arguments: Sequence[object], keywords: Mapping[str, object]) -> object:
    if name not in RULES:
        refuse(f"'{name}'")
    tape = _find_tape([*arguments, *keywords.values()])
    lifted = {key: tape.lift(each) for key, each in keywords.items()}
    values = [tape.lift(each) for each in arguments]
    try:
        return RULES[name](*values, **lifted)
    except TypeError as error:
        refuse(f"this call of '{name}': {error}")


def _read(tape: Tape, argument: object, as_bool: bool) -> int:
    if not isinstance(argument, Value):
        if not isinstance(argument, (int, float)):
            raise TypeError(f"it takes no {type(argument).__name__}")
        step, is_bool = tape.add_number(argument), False
    elif argument.tape is not tape:
        refuse("a value that is left from another call")
    else:
        step, is_bool = argument.read(), argument.dtype == torch.bool
    if is_bool == as_bool:
        return step
    if as_bool:
        return tape.record("ne", step, tape.add_number(0))
    return tape.record("select", step, tape.add_number(1), tape.add_number(0))


def apply(op: str, *arguments: object, bools: int = 0, gives_bool: bool = False) -> Value:
    """Records one op of the dialect, whose first `bools` arguments are conditions."""
    tape = _find_tape(arguments)
    width, dtype, is_scalar = 1, None, True
    for each in arguments:
        if not isinstance(each, Value):
            continue
        if each.width != 1:
            if width not in (1, each.width):
                raise ValueError(f"the epilogue combines {width} columns with {each.width}")
            width = each.width
        if each.dtype != torch.bool and not each.is_scalar:
            dtype = each.dtype if dtype in (None, each.dtype) else torch.float32
        is_scalar = is_scalar and each.is_scalar
    steps = [_read(tape, each, index < bools) for index, each in enumerate(arguments)]
    dtype = torch.bool if gives_bool else dtype or torch.float32
    result = Value(tape, tape.record(op, *steps), width, dtype)
    result.is_scalar = is_scalar
    return result
