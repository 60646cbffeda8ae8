"""The operands that qgemm was timed on, as torch tensors, and the output that they should give."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from .cases import Case

# Any other type is a byte, with a narrower code in its low bits.
TYPES = {
    "e4m3": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "s8": torch.int8,
    "i32": torch.int32,
}
Description = Mapping[str, Any]


def count_bits(about: Description) -> int:
    """Of an integer code. Any other that a peer takes fills its byte."""
    return int(about["type"][1:]) if about["type"][0] in "su" else 8


def interpret(raw: Tensor, about: Description) -> Tensor:
    if missing_rows := about["shape"][1] - raw.shape[1]:
        raw = torch.nn.functional.pad(raw, (0, 0, 0, missing_rows))
    tensor = raw.view(TYPES.get(about["type"], torch.uint8))
    if about["type"][0] == "s" and (spare := 8 - count_bits(about)):
        tensor = (tensor << spare).view(torch.int8) >> spare
    if about["column_major"]:
        tensor = tensor.mT
    return tensor if about["has_planes"] else tensor[0]


def pack_codes(codes: Tensor, bits: int) -> Tensor:
    """Unsigned codes as one little-endian stream of bytes along the last axis."""
    places = torch.arange(8, device=codes.device)
    shifted = torch.unflatten(codes, -1, (-1, 8)).long() << bits * places
    eights = shifted.sum(-1, keepdim=True)
    return eights.view(torch.uint8)[..., :bits].flatten(-2).contiguous()


def pad_token_scales(scales: Tensor) -> Tensor:
    """From FP32 [M, blocks] to [blocks, M], with rows padded to 16 bytes for TMA."""
    return torch.nn.functional.pad(scales.mT, (0, -scales.shape[-2] % 4)).contiguous()


@dataclass(frozen=True)
class Operands:
    """Tensors are named as in docs/formats.md, and indexed [expert,] row, column."""

    case: Case
    description: Description
    tensors: Mapping[str, Tensor]
    # Where adapters keep what they make of the weights, for the layer's other M.
    packed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_bytes(cls, case: Case, about: Description, raw: Mapping[str, Tensor]) -> "Operands":
        return cls(case, about, {key: interpret(raw[key], about["inputs"][key]) for key in raw})

    @classmethod
    def make_blank(cls, case: Case, description: Description, device: str) -> "Operands":
        """Enough to make a library compile its kernel."""
        raw = {}
        for name, about in description["inputs"].items():
            dtype = TYPES.get(about["type"], torch.uint8)
            # Humming picks another kernel for a weight that lacks the lowest code.
            lowest = 1 << count_bits(about) - 1 if about["type"][0] == "s" else 0
            lowest *= -1 if dtype.is_signed else 1
            value = case.m if name == "groups" else 1 if "scale" in name else lowest
            raw[name] = torch.full(about["shape"], value, dtype=dtype, device=device)
        return cls.from_bytes(case, description, raw)

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def without(self, name: str, **replaced: Tensor) -> "Operands":
        kept = {key: tensor for key, tensor in self.tensors.items() if key != name}
        return replace(self, tensors=kept | replaced, packed={})

    @property
    def output_type(self) -> torch.dtype:
        return TYPES[self.description["output"]]

    @property
    def transposed(self) -> bool:
        return bool(self.description["transposed"])

    @property
    def weight_bits(self) -> int:
        return count_bits(self.description["inputs"]["b"])

    @property
    def counts(self) -> list[int]:
        """Each expert's live rows."""
        return list(self.case.live_rows) or [self.case.m] * self.case.groups

    def get_block(self, name: str) -> list[int]:
        """The rows and columns that share each of its values; 0 for all."""
        return list(self.description["inputs"][name]["block"])

    def make_output(self) -> Tensor:
        shape = (*self["a"].shape[:-1], self.case.n)
        return torch.empty(shape, dtype=self.output_type, device=self["a"].device)

    def get_unsigned_weight(self) -> tuple[Tensor, Tensor]:
        """Integer codes q from 0 up, and float zeros z, for a weight of (q - z) * scale.

        An offset gives the nearest whole zero.
        """
        codes, scale = self["b"], self["b_scale"].float()
        if codes.dtype == torch.int8:
            middle = 1 << (self.weight_bits - 1)
            return codes.view(torch.uint8) + middle, torch.full_like(scale, middle)
        if "b_zero" in self:
            return codes, self["b_zero"].float()
        return codes, (-self["b_offset"].float() / scale).round()

    def with_whole_zeros(self) -> "Operands":
        """The weight that `get_unsigned_weight` describes."""
        if "b_offset" not in self:
            return self
        return self.without("b_offset", b_offset=-self.get_unsigned_weight()[1] * self["b_scale"])

    def dequantize(self, matrix: str, expert: int) -> Tensor:
        """One expert's "a" or "b" in FP32."""

        def get(name: str) -> Tensor:
            return (self[name][expert] if self[name].dim() == 3 else self[name]).float()

        values = get(matrix)
        steps = {"zero": operator.sub, "scale": operator.mul, "offset": operator.add}
        for factor, apply in (steps | {"outer_scale": operator.mul}).items():
            if (name := f"{matrix}_{factor}") in self:
                spread = get(name)
                for axis, size in enumerate(self.get_block(name)):
                    if size > 1:
                        spread = spread.repeat_interleave(size, axis)
                values = apply(values, spread[: values.shape[0], : values.shape[1]])
        return values

    def compute_reference(self, expert: int) -> Tensor:
        """The expert's live rows of the output, in FP32."""
        a = self.dequantize("a", expert)[: self.counts[expert]]
        if not self.case.multiplies:
            gate, up = a.chunk(2, dim=1)
            return torch.nn.functional.silu(gate) * up
        b = self.dequantize("b", expert)
        return a @ (b if self.transposed else b.T)
