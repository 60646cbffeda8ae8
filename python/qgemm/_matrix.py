"""Tensors as the matrices that a launch reads and writes."""

import math
from collections.abc import Sequence

import torch

from qgemm._problem import Operand

# A problem's operands at these two values of M show how their sizes follow it.
PROBES = (256, 512)

# An address, and the plane and row strides in bytes.
View = tuple[int, int, int]


def _divide_up(value: int, divisor: int) -> int:
    return (value + divisor - 1) // divisor


def drop_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _find_end(tensor: torch.Tensor) -> int:
    if tensor.is_contiguous():
        return tensor.data_ptr() + tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = sum((size - 1) * stride for size, stride in steps)
    return tensor.data_ptr() + (last + 1) * tensor.itemsize


def may_overlap(tensor: torch.Tensor, others: Sequence[torch.Tensor]) -> bool:
    start, end = tensor.data_ptr(), _find_end(tensor)
    return any(other.data_ptr() < end and start < _find_end(other) for other in others)


class Matrix:
    """An operand that is no weight. Its tensor has M's axes first, however it is stored."""

    def __init__(self, short: Operand, long: Operand) -> None:
        self.name = short.name
        self.code = short.operand
        self.dtype = short.dtype
        self.alignment = short.alignment
        self.planes = short.planes
        self.is_column_major = short.columns != long.columns
        along_m, self.columns = short.rows, short.columns
        if self.is_column_major:
            along_m, self.columns = self.columns, along_m
        is_fixed = short.rows == long.rows and not self.is_column_major
        # Its rows for each token: top-k of them, if it has one for each slot of an MoE layer.
        self.slots = 1 if is_fixed else max(1, along_m // PROBES[0])
        # The rows of activations that share one of its rows, or 0 if all do.
        self.height = 0 if is_fixed else self.slots * PROBES[0] // along_m
        self._step = max(1, self.alignment // self.dtype.itemsize)
        self.is_dense = self.height == 1 and not self.is_column_major
        self.is_dense &= self.columns % self._step == 0
        self._is_one_row = is_fixed and self.planes == 1

    def _count_rows(self, m: int) -> int:
        return _divide_up(m, self.height) if self.height else 1

    def _add_slots(self, axes: Sequence[int]) -> Sequence[int]:
        return axes if self.slots == 1 else (*axes, self.slots)

    def _get_strides(self, rows: int) -> tuple[int, int]:
        """The smallest that are aligned, in elements: of a plane, and of a stored row."""
        lines, length = (self.columns, rows) if self.is_column_major else (rows, self.columns)
        stride = _divide_up(length, self._step) * self._step
        return lines * stride, stride

    def get_shape(self, axes: Sequence[int], is_masked: bool) -> tuple[int, ...]:
        """Of what `allocate` gives."""
        axes = self._add_slots(axes)
        if self.height == 1:
            return *axes, self.columns
        return *axes[:is_masked], self._count_rows(math.prod(axes[is_masked:])), self.columns

    def allocate(self, like: torch.Tensor, axes: Sequence[int], is_masked: bool) -> torch.Tensor:
        """For activations with those leading axes, whose sizes may be symbolic."""
        axes = self._add_slots(axes)
        if self.is_dense:
            return like.new_empty(*axes, self.columns, dtype=self.dtype)
        planes, within = axes[:is_masked], axes[is_masked:]
        rows = self._count_rows(math.prod(within))
        if self.height != 1:
            within = (rows,)
        plane, line = self._get_strides(rows)
        row, column = (1, line) if self.is_column_major else (line, 1)
        strides = [row * math.prod(within[axis + 1 :]) for axis in range(len(within))]
        return like.new_empty_strided(
            (*planes, *within, self.columns),
            (*[plane] * is_masked, *strides, column),
            dtype=self.dtype,
        )

    def check(self, tensor: torch.Tensor, axes: Sequence[int], m: int) -> None:
        """Axes of size one may come and go, and M's may be flattened."""
        if tensor.dtype != self.dtype:
            raise TypeError(f"{self.name} is {tensor.dtype}, but must be {self.dtype}")
        rows = self._count_rows(m * self.slots)
        shapes: list[Sequence[int]] = [(self.planes, rows, self.columns)]
        if self.height == 1:
            shapes.append((*self._add_slots(axes), self.columns))
        if tensor.shape != shapes[-1] and drop_ones(tensor.shape) not in map(drop_ones, shapes):
            raise ValueError(
                f"{self.name} has shape {list(tensor.shape)}, "
                f"but must have {drop_ones(shapes[-1]) or [1]}"
            )

    def place(self, tensor: torch.Tensor, m: int) -> tuple[torch.Tensor, View]:
        """Where a kernel finds it. It is copied if its strides or its address do not suit."""
        address = tensor.data_ptr()
        has_no_gaps = self.is_dense or self._is_one_row
        if has_no_gaps and address % self.alignment == 0 and tensor.is_contiguous():
            return tensor, (address, 0, 0)
        rows = self._count_rows(m * self.slots)
        stack = tensor.reshape(self.planes, rows, self.columns)
        if self.is_column_major:
            stack = stack.mT
        if (view := self._find_view(stack)) is not None:
            return stack, view
        copy = stack.new_empty_strided(stack.shape, (*self._get_strides(rows), 1)).copy_(stack)
        return copy, (copy.data_ptr(), 0, 0)

    def _find_view(self, stack: torch.Tensor) -> View | None:
        (planes, lines, length), (plane, line, element) = stack.shape, stack.stride()
        if lines == 1:
            line = _divide_up(length, self._step) * self._step
        if planes == 1:
            plane = lines * line
        if (element != 1 and length != 1) or line < length or plane < lines * line:
            return None
        view = stack.data_ptr(), plane * self.dtype.itemsize, line * self.dtype.itemsize
        return None if any(part % self.alignment for part in view) else view
