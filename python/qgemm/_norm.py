"""A residual add, RMSNorm and a quantiser in one kernel."""

import math
from typing import overload

import torch
from torch import Tensor

from qgemm._dialect import FLOATS, write_number, write_type
from qgemm._ops import launch
from qgemm._quantizers import Quantized, append_quantizer, check_rows, collect, list_targets, narrow
from qgemm._texts import constant, list_arguments, specialize
from qgemm._weight import Weight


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
    if weight.dtype not in FLOATS:
        raise TypeError(f"the weight is {weight.dtype}, but must be bfloat16, float16 or float32")
    if weight.shape != (width,):
        raise ValueError(f"the weight has shape {list(weight.shape)}, but must have {[width]}")
    tensors = [x, weight]
    if residual is not None:
        residual = narrow(residual)
        if residual.dtype != x.dtype:
            raise TypeError(f"the residual is {residual.dtype}, but must be {x.dtype}")
        if residual.shape != x.shape:
            raise ValueError(
                f"the residual has shape {list(residual.shape)}, but must have {list(x.shape)}"
            )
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
