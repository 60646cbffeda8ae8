"""A residual add, RMSNorm and a quantiser: as one kernel, or shared between two GEMMs."""

import math
from collections.abc import Sequence
from typing import overload

import torch
from torch import Tensor

from qgemm._dialect import FLOATS, write_number, write_type
from qgemm._functions import bind
from qgemm._ops import get_autocast_dtype, launch
from qgemm._quantizers import Quantized, append_quantizer, check_rows, collect, list_targets, narrow
from qgemm._texts import append, constant, describe_result, list_arguments, specialize
from qgemm._weight import Weight

_SHORTEST_BLOCK = 16


@constant
def _write(
    dtype: torch.dtype, width: int, weight_dtype: torch.dtype, eps: float, has_residual: bool
) -> str:
    if not (math.isfinite(eps) and eps >= 0):
        raise ValueError(f"eps is {eps}, but must be finite and not negative")
    rows, squares, sums, weight = (
        write_type(form, 0)
        for form in (
            ("row", width, dtype),
            ("row", width, torch.float32),
            ("row", 1, torch.float32),
            ("tensor", width, weight_dtype),
        )
    )
    head = f"(%h: {rows}, %weight: {weight}) -> {rows} {{"
    results = f"%normed : {rows}"
    if has_residual:
        head = f"""(%x: {rows}, %weight: {weight}, %residual: {rows}) -> ({rows}, {rows}) {{
  %h = qgemm.map %x, %residual : {rows}, {rows} -> {rows} {{
  ^bb0(%a: f32, %b: f32):
    %added = arith.addf %a, %b : f32
    qgemm.yield %added
  }}"""
        results = f"%normed, %h : {rows}, {rows}"
    return f"""func.func @rms_norm{head}
  %squares = qgemm.map %h : {rows} -> {squares} {{
  ^bb0(%a: f32):
    %square = arith.mulf %a, %a : f32
    qgemm.yield %square
  }}
  %sums = qgemm.reduce add %squares : {squares} -> {sums}
  %normed = qgemm.map %h, %sums, %weight : {rows}, {sums}, {weight} -> {rows} {{
  ^bb0(%a: f32, %sum: f32, %w: f32):
    %share = arith.constant {write_number(1 / width)} : f32
    %eps = arith.constant {write_number(eps)} : f32
    %mean = arith.mulf %sum, %share : f32
    %padded = arith.addf %mean, %eps : f32
    %factor = math.rsqrt %padded : f32
    %unit = arith.mulf %a, %factor : f32
    %rounded = qgemm.round %unit to {FLOATS[dtype]}
    %scaled = arith.mulf %rounded, %w : f32
    qgemm.yield %scaled
  }}
  return {results}
}}"""


def _check_gain(name: str, gain: Tensor, width: int) -> None:
    if gain.dtype not in FLOATS:
        raise TypeError(f"{name} is {gain.dtype}, but must be bfloat16, float16 or float32")
    if gain.shape != (width,):
        raise ValueError(f"{name} has shape {list(gain.shape)}, but must have {[width]}")


def _check_residual(residual: Tensor, dtype: torch.dtype, shape: Sequence[int]) -> None:
    if residual.dtype != dtype:
        raise TypeError(f"the residual is {residual.dtype}, but must be {dtype}")
    if residual.shape != shape:
        raise ValueError(
            f"the residual has shape {list(residual.shape)}, but must have {list(shape)}"
        )


@overload
def rms_norm(
    x: Tensor,
    weight: Tensor,
    eps: float,
    residual: None = None,
    *,
    quantize_for: Weight | None = None,
    out: Tensor | Quantized | None = None,
) -> Tensor | Quantized: ...


@overload
def rms_norm(
    x: Tensor,
    weight: Tensor,
    eps: float,
    residual: Tensor,
    *,
    quantize_for: Weight | None = None,
    out: Tensor | Quantized | None = None,
    residual_out: Tensor | None = None,
) -> tuple[Tensor | Quantized, Tensor]: ...


def rms_norm(
    x: Tensor,
    weight: Tensor,
    eps: float,
    residual: Tensor | None = None,
    *,
    quantize_for: Weight | None = None,
    out: Tensor | Quantized | None = None,
    residual_out: Tensor | None = None,
) -> Tensor | Quantized | tuple[Tensor | Quantized, Tensor]:
    """RMSNorm of `x`; or with a residual, of `x + residual`, which is then returned too.

    It rounds as Llama's does in Transformers: the sum, the normalised row, and that times `weight`.
    With `quantize_for`, the result is quantised as that weight needs its input.
    """
    x = narrow(x)
    check_rows(x)
    width = specialize(x.shape[-1])
    _check_gain("the weight", weight, width)
    tensors = [x, weight]
    if residual is not None:
        residual = narrow(residual)
        _check_residual(residual, x.dtype, x.shape)
        tensors.append(residual)
    elif residual_out is not None:
        raise ValueError("there is a residual_out, but no residual")

    problem = _write(x.dtype, width, weight.dtype, specialize(eps), residual is not None)
    if quantize_for is not None:
        problem = append_quantizer(problem, x.dtype, width, 0, quantize_for)
    targets: list[Tensor | None] = []
    if out is not None or residual_out is not None:
        targets = [*list_targets(problem, out), *([] if residual is None else [residual_out])]
    inputs = dict(zip(list_arguments(problem), tensors, strict=True))
    results = launch(problem, inputs, targets=targets)
    return collect(results) if residual is None else (collect(results[:-1]), results[-1])


@constant
def _write_prenorm(dtype: torch.dtype, width: int, gain_dtype: torch.dtype, longest: int) -> str:
    block = math.gcd(width, longest)
    rows, squares, sums, gain = (
        write_type(form, 0)
        for form in (
            ("row", width, dtype),
            ("row", width, torch.float32),
            ("row", width // block if block >= _SHORTEST_BLOCK else 1, torch.float32),
            ("tensor", width, gain_dtype),
        )
    )
    return f"""func.func @prenorm(%y: {rows}, %residual: {rows}, %gain: {gain})
    -> ({rows}, {rows}, {sums}) {{
  %h = arith.addf %y, %residual : {rows}
  %scaled = qgemm.map %h, %gain : {rows}, {gain} -> {rows} {{
  ^bb0(%a: f32, %g: f32):
    %product = arith.mulf %a, %g : f32
    qgemm.yield %product
  }}
  %squares = qgemm.map %h : {rows} -> {squares} {{
  ^bb0(%a: f32):
    %square = arith.mulf %a, %a : f32
    qgemm.yield %square
  }}
  %sums = qgemm.reduce add %squares : {squares} -> {sums}
  return %scaled, %h, %sums : {rows}, {rows}, {sums}
}}"""


def matmul_prenorm(
    a: Tensor | Quantized,
    weight: Weight,
    residual: Tensor,
    gain: Tensor,
    *,
    quantize_for: Weight | None = None,
) -> tuple[Tensor | Quantized, Tensor, Tensor]:
    """With `h = matmul(a, weight) + residual`: `h * gain`, `h`, and partial sums of `h` squared.

    That is an RMSNorm but for the row's factor, which the next GEMM's epilogue applies:
    `y * torch.rsqrt(sums.sum(-1, keepdim=True) / h.shape[-1] + eps)`.
    With `quantize_for`, the first result is quantised as that weight needs its input.
    """
    if weight._format._grouping is not None or weight._format._quantizes:
        raise ValueError("matmul_prenorm takes no weight that has experts or ends in a quantiser")
    act_dtype = get_autocast_dtype(a) if isinstance(a, Tensor) else None
    gemm, inputs, tensors = bind(a, weight, (), None, act_dtype, 0)
    dtype, width = describe_result(gemm)
    residual = residual if dtype == torch.float32 else narrow(residual)
    _check_residual(residual, dtype, (*inputs["a"].shape[:-1], width))
    _check_gain("the gain", gain, width)
    # A tile holds a whole block. Longer ones leave the next GEMM less to read.
    quantizes = quantize_for is not None and quantize_for._format._act_scale_dtype is not None
    text = _write_prenorm(dtype, width, gain.dtype, 128 if quantizes else 64)
    problem, names = append(gemm, text)
    if quantize_for is not None:
        problem = append_quantizer(problem, dtype, width, 0, quantize_for)
    inputs |= dict(zip(names, (residual, gain), strict=True))
    *scaled, h, sums = launch(problem, inputs, tensors)
    return collect(scaled), h, sums
