"""Keyword arguments, which are the tools' flags with underscores for dashes."""

from collections.abc import Mapping
from typing import Literal, TypedDict

import torch

# Options, as the C API takes them.
Words = tuple[str, ...]
# How the experts of a grouped GEMM share its rows.
Grouping = Literal["masked", "contiguous", "ragged"]

# The types that kernels read, by the library's names for them.
DTYPES = {
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "s8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    **{f"s{bits}": torch.int8 for bits in range(2, 8)},
    **{f"u{bits}": torch.uint8 for bits in range(2, 8)},
    "nf4": torch.uint8,
    "e2m1": torch.uint8,
    "e8m0": torch.uint8,
}
_TYPE_NAMES = {dtype: name for name, dtype in reversed(DTYPES.items())}


class QuantizerOptions(TypedDict, total=False):
    quant_granularity: Literal["group", "token", "block", "tensor"]
    group_size: int
    scale_dtype: torch.dtype
    scale_layout: Literal["row-major", "column-major", "packed", "swizzled"]
    power_of_two: bool
    recipe: Literal["inverse-scale", "inverse-amax", "ratio", "divide"]
    row_sums: bool
    sum_codes: bool
    floor: float
    ceiling: float
    asymmetric: bool


class GemmOptions(TypedDict, total=False):
    act_dtype: torch.dtype
    out_dtype: torch.dtype
    fast_accumulation: bool
    batch_invariant: bool


class SchemeOptions(GemmOptions, QuantizerOptions, total=False):
    weight_dtype: torch.dtype
    granularity: Literal["tensor", "channel", "block"]
    zero_point: Literal["none", "int", "float", "offset"]
    group_count: int
    act_granularity: Literal["tensor", "token"]
    act_zero_point: bool
    act_scale_dtype: torch.dtype
    ending: Literal["silu-mul", "silu-mul-fp8"]
    contiguous: bool
    ragged: bool
    row_origin: int
    column_origin: int


class CheckpointOptions(GemmOptions, total=False):
    weight_only: bool
    arch: str
    shard: str
    expert: int
    all_experts: Grouping


def spell(options: Mapping[str, object]) -> Words:
    """As the C API takes them. None and False leave the default."""
    words = []
    for key, value in options.items():
        name = key.replace("_", "-")
        if isinstance(value, torch.dtype):
            words.append(f"{name}={_TYPE_NAMES.get(value, value)}")
        elif value is True:
            words.append(name)
        elif value is not None and value is not False:
            words.append(f"{name}={value}")
    return tuple(words)
