"""What a packed weight's bytes mean, apart from the bytes."""

import functools
from collections.abc import Mapping

import torch
from torch import Tensor

from qgemm._library import UnsupportedError, encode, library
from qgemm._problem import Operand, Problem


def _describe_operand(operand: Operand) -> str:
    text = f"{operand.type} {operand.rows} x {operand.columns}"
    if operand.block_rows or operand.block_columns:
        text += f" per {operand.block_rows or 'all'} x {operand.block_columns or 'all'}"
    if operand.row_origin or operand.column_origin:
        text += f" from {operand.row_origin}, {operand.column_origin}"
    return text


def describe(problem: Problem, gemm: int = 0) -> dict[str, object]:
    """All that decides what the packed bytes of that GEMM's weight mean."""
    packed, operands = (
        {each.role: each for each in group.values() if each.index == gemm}
        for group in (problem.weight, problem.plain_weight)
    )
    if "bias" in packed:
        operands["bias"] = packed["bias"]
    described = {name: _describe_operand(operand) for name, operand in operands.items()}
    return {"layout": packed["b"].layout, "experts": packed["b"].planes, **described}


def find_difference(found: Mapping[str, object], wanted: Mapping[str, object]) -> str | None:
    for key in {**wanted, **found}:
        if found.get(key) != wanted.get(key):
            return f"its {key} is {found.get(key)!r}, and not {wanted.get(key)!r}"
    return None


def _find_arch(device: torch.device) -> str:
    """One that has the same kernels as the device's own."""
    capability = torch.cuda.get_device_capability(device) if device.type == "cuda" else (9, 0)
    if capability < (8, 0):
        raise UnsupportedError(f"qgemm needs compute capability 8.0, but {device} has {capability}")
    return "sm_90a" if capability == (9, 0) else "sm_89" if capability >= (8, 9) else "sm_80"


@functools.cache
def _check_problem(text: str, arch: str) -> None:
    library.qgemm_problem_check(Problem.parse(text).handle, encode(arch))


class WeightFormat:
    """A weight's GEMM, with its shape, types and blocks. Equal formats launch the same kernels.

    `sizes` has the bytes of each packed tensor by name, and `act_dtype` is the type of the
    activations or their codes. `str` gives the GEMM's IR.
    """

    def __init__(self, problem: Problem) -> None:
        """Use `PackedWeight.get_format`."""
        operands, codes = problem.get_operands(m=2), problem.plain_weight["b"]
        stack = (problem.weight["b"].planes,) if "groups" in operands else ()
        self.shape = torch.Size((*stack, codes.rows, codes.columns))
        self.sizes = {name: operand.bytes for name, operand in problem.weight.items()}
        self._problem = problem.text
        self._description = describe(problem)
        # What each call needs to know of the signature.
        scale = operands.get("a_scale")
        self.act_dtype = operands["a"].dtype
        self._act_scale_dtype = None if scale is None else scale.dtype
        self._has_one_scale = scale is not None and scale.block_rows == scale.block_columns == 0
        self._bias_dtype = operands["bias"].dtype if "bias" in operands else None
        self._grouping = problem.grouping
        self._is_gated = operands["out"].columns != codes.rows
        self._quantizes = "out_scale" in operands

    def __str__(self) -> str:
        return self._problem

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WeightFormat) and self._problem == other._problem

    def __hash__(self) -> int:
        return hash(self._problem)

    def check_supported(self, device: torch.device | str) -> None:
        """Raises `UnsupportedError` unless the GEMM runs there. It compiles nothing."""
        _check_problem(self._problem, _find_arch(torch.device(device)))

    def view(self, tensors: Mapping[str, Tensor]) -> "WeightView":
        """The weight that lies in those contiguous tensors, of any shape and type."""
        if tensors.keys() != self.sizes.keys():
            raise ValueError(f"the tensors are {list(tensors)}, but must be {list(self.sizes)}")
        return WeightView(self, [tensors[name] for name in self.sizes])


class WeightView:
    """A weight in a caller's own tensors. Every function takes one for a `PackedWeight`."""

    def __init__(self, weight_format: WeightFormat, tensors: list[Tensor]) -> None:
        self.shape = weight_format.shape
        self._format = weight_format
        self._problem, self._names = weight_format._problem, weight_format.sizes
        self._tensors = tensors

    def get_format(self) -> WeightFormat:
        return self._format

    def _list_tensors(self) -> list[Tensor]:
        return list(self._tensors)
