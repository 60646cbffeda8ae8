"""Packing a layer's tensors as an engine has loaded them: fused and sharded, but as stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

import qgemm

# How 8-bit activations get their scales, or None if they stay in 16 bits.
Scaling = Literal["dynamic", "static"] | None

_BLOCK = 128


class DeclinedError(ValueError):
    """Why a layer stays with the engine."""


@dataclass(frozen=True)
class Packed:
    weight: qgemm.PackedWeight
    # The layer's parameter that each packed tensor came from, if any.
    origins: dict[str, str]
    static_scale: Tensor | None


@dataclass(frozen=True)
class Source:
    """A linear layer's weight, or one of an MoE layer's two stacks."""

    layer: torch.nn.Module
    # What the names of its parameters begin with.
    prefix: str
    # The rows of each fused part, as of q, k and v.
    parts: Sequence[int]
    dtype: torch.dtype
    batch_invariant: bool = False
    # The parameter to pack as the bias.
    bias: str | None = None

    def has(self, name: str) -> bool:
        return getattr(self.layer, self.prefix + name, None) is not None

    def get(self, name: str) -> Tensor:
        tensor: Tensor = getattr(self.layer, self.prefix + name).data
        return tensor

    def find_scaling(self) -> Scaling:
        return "static" if self.has("input_scale") else "dynamic"

    def pack(
        self,
        scheme: str,
        scaling: Scaling,
        codes: str,
        scale: str,
        scales: Tensor | None = None,
        **options: Any,  # noqa: ANN401
    ) -> Packed:
        """`codes` and `scale` name parameters. `scales` replace the values of the second."""
        device = self.get(codes).device
        check_device(device, needs_hopper=scaling is not None)
        options["act_dtype" if scaling is None else "out_dtype"] = self.dtype
        weight = qgemm.pack_weight(
            scheme,
            self.get(codes),
            self.get(scale) if scales is None else scales,
            bias=self.get(self.bias) if self.bias else None,
            batch_invariant=self.batch_invariant,
            copy=False,
            **options,
        )
        weight.get_format().check_supported(device)
        origins = {"b": codes, "b_scale": scale, "bias": self.bias}
        return Packed(
            weight,
            {operand: self.prefix + name for operand, name in origins.items() if name},
            self.get("input_scale").float().max() if scaling == "static" else None,
        )


def check_device(device: torch.device, needs_hopper: bool) -> None:
    if device.type not in ("cuda", "cpu") or torch.version.hip:
        raise DeclinedError("qgemm runs only on NVIDIA's GPUs")
    major = torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 9
    # There the engines have kernels for instructions that ours do not use.
    if major > 9 or (major < 9 and needs_hopper):
        raise DeclinedError("the engine's kernels suit this GPU better")


def _spread(source: Source, codes: str, scale: str) -> Tensor:
    """A scale for each row, from one for each row or part. So no part is requantised."""
    stack = source.get(codes).shape[:-2]
    scales = source.get(scale).float().reshape(*stack, -1)
    if scales.shape[-1] == len(source.parts):
        # Parts that are stored fused have one scale, and leave the others' places negative.
        scales = scales.where(scales >= 0, scales.amax(-1, keepdim=True))
        scales = scales.repeat_interleave(torch.tensor(source.parts, device=scales.device), -1)
    return scales.expand(*stack, sum(source.parts))[..., None]


def pack_integers(
    source: Source,
    layout: Literal["gptq", "awq", "compressed-tensors"],
    bits: int,
    group_size: int,
    has_zeros: bool,
    activations: Literal["a16", "a8", "a8-fp8"] = "a16",
) -> Packed:
    """Codes in 32-bit words. A `group_size` of -1 is a whole row."""
    scheme = f"w{bits}{activations}"
    if bits not in (range(2, 9) if activations == "a16" else [4]):
        raise DeclinedError(f"qgemm does not read {scheme} in words")
    codes, scale, zero = "qweight", "scales", "qzeros"
    if source.has("weight_packed"):
        codes, scale, zero = "weight_packed", "weight_scale", "weight_zero_point"
    return source.pack(
        scheme,
        None if activations == "a16" else "dynamic",
        codes,
        scale,
        zero=source.get(zero) if has_zeros else None,
        zero_point="int" if has_zeros else None,
        layout=layout,
        group_size=group_size,
    )


def pack_gptq(source: Source, config: Any) -> Packed:  # noqa: ANN401
    """`config` is either engine's."""
    if config.desc_act or not config.is_sym:
        raise DeclinedError("it has act-order or GPTQ's zero points")
    return pack_integers(source, "gptq", config.weight_bits, config.group_size, False)


def pack_fp8(source: Source, block: Sequence[int] | None, scaling: Scaling) -> Packed:
    scale = "weight_scale_inv" if source.has("weight_scale_inv") else "weight_scale"
    if block is None:
        return source.pack(
            "fp8" if scaling else "w8a16-fp8",
            scaling,
            "weight",
            scale,
            _spread(source, "weight", scale),
            act_granularity="tensor" if scaling == "static" else None,
        )
    if list(block) != [_BLOCK, _BLOCK] or scaling == "static":
        raise DeclinedError("its FP8 blocks are not 128 x 128 under dynamic activations")
    if any(rows % _BLOCK for rows in source.parts[:-1]):
        raise DeclinedError("a fused part ends inside a block of scales")
    return source.pack(
        "fp8-block" if scaling else "w8a16-fp8",
        scaling,
        "weight",
        scale,
        source.get(scale).float(),
        granularity=None if scaling else "block",
    )


def pack_int8(source: Source, is_symmetric: bool) -> Packed:
    if not is_symmetric or source.has("input_zero_point"):
        raise DeclinedError("its activations have a zero point")
    scales = _spread(source, "weight", "weight_scale")
    return source.pack("w8a8", source.find_scaling(), "weight", "weight_scale", scales)


def _name_pairs(source: Source) -> str:
    return "weight_packed" if source.has("weight_packed") else "weight"


def pack_nvfp4(source: Source) -> Packed:
    """Activations stay in 16 bits, as with the engines' own kernels before Blackwell."""
    codes = _name_pairs(source)
    # compressed-tensors stores the reciprocal of what ModelOpt does.
    if source.has("weight_global_scale"):
        outer = source.get("weight_global_scale").reciprocal()
    else:
        outer = source.get("weight_scale_2")
    outer = outer.reshape(*source.get(codes).shape[:-2], -1)
    if (outer != outer[..., :1]).any():
        raise DeclinedError("its fused parts have different global scales")
    return source.pack(
        "nvfp4-a16", None, codes, "weight_scale", outer_scale=outer[..., :1], layout="pairs"
    )


def pack_mxfp4(source: Source, has_fp8_activations: bool) -> Packed:
    return source.pack(
        "mxfp4-fp8" if has_fp8_activations else "mxfp4-a16",
        "dynamic" if has_fp8_activations else None,
        _name_pairs(source),
        "weight_scale",
        source.get("weight_scale").view(torch.uint8),
        layout="pairs",
    )


def pack_mxfp8(source: Source) -> Packed:
    """Activations stay in 16 bits, as with the engines' own kernels before Blackwell."""
    scales = source.get("weight_scale").view(torch.uint8)
    return source.pack("mxfp8-a16", None, "weight", "weight_scale", scales)
