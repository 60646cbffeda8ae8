"""A weight in the order that kernels read."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from qgemm._library import library
from qgemm._problem import Operand, Problem, to_buffers
from qgemm._values import dequantize

_ALIGNMENT = 16
_GAP = -1
_SQUARE_COLUMNS = 16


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


def _find_flaw_in_order(order: Tensor, columns: int) -> str | None:
    """Kernels take a packed group index on trust."""
    expected = torch.arange(columns - len(order), columns).clamp(min=_GAP)
    if not torch.equal(order.sort().values, expected.to(order)):
        return "its 'b_group_index' does not name each column once"
    after_gaps = ((order[:-1] == _GAP) & (order[1:] != _GAP)).nonzero() + 1
    if (after_gaps % _SQUARE_COLUMNS).any():
        return "its 'b_group_index' has a gap inside a group"
    return None


def _find_byte_nan(problem: Problem, tensors: Mapping[str, Tensor]) -> str | None:
    """Decoding would take one for a number. Packing refuses it, and leaves each in its byte."""
    if problem.weight["b"].layout == "plain":
        return None
    for name, operand in problem.plain_weight.items():
        sign = {"e4m3": 0x80, "e8m0": 0}.get(operand.type)
        tensor = tensors[name]
        if sign is not None and not tensor.is_meta and ((tensor | sign) == 0xFF).any():
            return f"its '{name}' has a NaN"
    return None


class PackedWeight(torch.nn.Module):
    """An N x K weight or a stack of them, with its scales and bias. It serves every M.

    Its buffers are bytes, so moving it to a device works and changing its type does nothing.
    """

    format: Tensor

    def __init__(self, problem: Problem) -> None:
        """The bytes are zero. Use `pack_weight`, `quantize_weight` or a `Checkpoint`."""
        super().__init__()
        operands, codes = problem.get_operands(), problem.plain_weight["b"]
        self._problem = problem.text
        self._names = tuple(problem.weight)
        self._quantizes = "out_scale" in operands
        self._description = describe(problem)
        self._read_types(problem)
        stack = (problem.weight["b"].planes,) if "groups" in operands else ()
        self.shape = torch.Size((*stack, codes.rows, codes.columns))
        for name, operand in problem.weight.items():
            self.register_buffer(name, torch.zeros(operand.bytes, dtype=torch.uint8, device="cpu"))
        text = json.dumps(self._description).encode()
        self.register_buffer("format", torch.tensor(list(text), dtype=torch.uint8, device="cpu"))

    def _read_types(self, problem: Problem) -> None:
        """What each call needs to know of the signature."""
        operands = problem.get_operands(m=2)
        scale = operands.get("a_scale")
        self._act_dtype = operands["a"].dtype
        self._act_scale_dtype = None if scale is None else scale.dtype
        self._has_one_scale = scale is not None and scale.block_rows == scale.block_columns == 0
        self._grouping = problem.grouping
        self._is_gated = operands["out"].columns != problem.plain_weight["b"].rows

    @property
    def device(self) -> torch.device:
        return self.format.device

    def _get_tensors(self) -> list[Tensor]:
        buffers: dict[str, Any] = self._buffers
        return [buffers[name] for name in self._names]

    def _get_named_tensors(self) -> dict[str, Tensor]:
        return dict(zip(self._names, self._get_tensors(), strict=True))

    def copy_(self, other: "PackedWeight") -> "PackedWeight":
        """Takes a weight of the same format in place, so that CUDA graphs see it."""
        self.load_state_dict(other.state_dict())
        return self

    def dequantize(self) -> Tensor:
        """The values in float32, without the bias."""
        problem = Problem.parse(self._problem)
        packed = {name: each.cpu() for name, each in self._get_named_tensors().items()}
        packed.pop("bias", None)
        planes = []
        for expert in range(problem.weight["b"].planes):
            plain = {
                name: torch.empty(each.rows, each.columns, dtype=each.dtype, device="cpu")
                for name, each in problem.plain_weight.items()
            }
            library.qgemm_weight_unpack(
                problem.handle,
                expert,
                *to_buffers(problem.weight, packed),
                *to_buffers(problem.plain_weight, plain),
            )
            moved = {name: each.to(self.device) for name, each in plain.items()}
            planes.append(dequantize(problem.plain_weight, moved))
        return torch.stack(planes).view(self.shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may come from a version that packs in another order."""
        problem = Problem.parse(state["_problem"])
        if describe(problem) != state["_description"]:
            raise ValueError(f"this version cannot read a weight of {state['_description']}")
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._read_types(problem)
        if flaw := _find_byte_nan(problem, self._get_named_tensors()):
            raise ValueError(f"the packed weight cannot be used: {flaw}")

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self._description.items())

    def _find_mismatch(self, saved: Mapping[str, Tensor]) -> str | None:
        for name, ours in self._buffers.items():
            if name not in saved:
                return f"it lacks '{name}'"
            if ours is not None and saved[name].dtype != ours.dtype:
                return f"its '{name}' is {saved[name].dtype}, and not bytes"
        try:
            theirs = dict(json.loads(bytes(saved["format"].tolist())))
        except (TypeError, ValueError):
            return "its 'format' is damaged"
        if difference := find_difference(theirs, self._description):
            return difference
        for name, tensor in self._get_named_tensors().items():
            if saved[name].shape != tensor.shape:
                return f"its '{name}' has {saved[name].numel()} bytes, and not {len(tensor)}"
        if "b_group_index" in self._names:
            order = saved["b_group_index"].clone().view(torch.int32)
            if flaw := _find_flaw_in_order(order, self.shape[-1]):
                return flaw
        return _find_byte_nan(Problem.parse(self._problem), saved)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:  # noqa: ANN401
        """Takes all of a saved weight or none of it."""
        saved = {
            key: state_dict[prefix + key] for key in self._buffers if prefix + key in state_dict
        }
        if saved and (mismatch := self._find_mismatch(saved)):
            others[-1].append(f"the packed weight '{prefix.rstrip('.')}' does not fit: {mismatch}")
        else:
            super()._load_from_state_dict(state_dict, prefix, *others)
            # With `assign=True` they may lie anywhere in a mapped file.
            for name, tensor in self._get_named_tensors().items():
                if tensor.data_ptr() % _ALIGNMENT or not tensor.is_contiguous():
                    self._buffers[name] = tensor.clone(memory_format=torch.contiguous_format)
