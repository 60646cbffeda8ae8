"""Quantisers and gates on tensors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._kernel import Targets
from qgemm._ops import get_autocast_dtype, launch
from qgemm._options import QuantizerOptions, spell
from qgemm._problem import Problem
from qgemm._texts import append, constant, create_row_problem, list_result_roles, specialize
from qgemm._weight import Weight, check_weight

_FACTOR_ROLES = ("out_scale", "out_sums", "out_zero")


class Quantized(NamedTuple):
    """Activations whose values are `(codes - zero) * scale`. `sums` are each row's."""

    codes: Tensor
    scale: Tensor
    zero: Tensor | None = None
    sums: Tensor | None = None


@constant
def derive_quantizer(gemm: str, dtype: torch.dtype, experts: int) -> str:
    """The quantiser that makes that GEMM's 8-bit activations from `dtype`."""
    operands = Problem.parse(gemm).get_operands(m=2)
    a, scale = operands["a"], operands["a_scale"]
    if scale.block_rows != 1 or a.type == "e5m2":
        raise ValueError(
            "no quantiser makes this weight's activations: they must be e4m3 or int8, "
            "with a scale for each token or group. Call matmul with your own"
        )
    options = {
        "act_dtype": dtype,
        "experts": experts or None,
        # The weight takes F32 scales and sums too, and F16 ones would lack BF16's range.
        "scale_dtype": torch.float32,
        "row_sums": "a_sums" in operands,
        "sum_codes": "a_sums" in operands,
        "asymmetric": "a_zero" in operands,
        "floor": 1e-20,
        "group_size": scale.block_columns or -1,
        "scale_layout": "column-major" if scale.block_columns else None,
    }
    if scale.column_origin:
        raise ValueError("no quantiser makes groups of activations that have an origin")
    scheme = "quant-int8" if a.type == "s8" else "quant-fp8"
    return Problem.create(scheme, 0, a.columns, spell(options)).text


def append_quantizer(
    problem: str, dtype: torch.dtype, width: int, experts: int, weight: Weight
) -> str:
    """The problem, with any quantiser that turns the first result into that weight's input."""
    check_weight("quantize_for", weight)
    if width != weight.shape[-1]:
        raise ValueError(
            f"the result has {width} columns, but quantize_for takes {weight.shape[-1]}"
        )
    if weight._format._act_scale_dtype is None:
        return problem
    if dtype == torch.float32:
        raise TypeError("a quantiser takes 16-bit values, but out_dtype is torch.float32")
    return append(problem, derive_quantizer(weight._format._problem, dtype, experts))[0]


def list_targets(problem: str, out: Tensor | Quantized | None) -> Targets:
    """For the problem's first result, with its scales and sums if it is quantised."""
    roles = list_result_roles(problem)
    others = [role.removeprefix("out_") for role in _FACTOR_ROLES if role in roles]
    if not others and not isinstance(out, Quantized):
        return [out]
    if out is None:
        return [None] * (1 + len(others))
    if not isinstance(out, Quantized):
        raise TypeError(f"out is a {type(out).__name__}, but must be a Quantized")
    return [out.codes, *(getattr(out, name) for name in others)]


def collect(results: Sequence[Tensor]) -> Tensor | Quantized:
    """Values alone, or codes with their scales and any sums or zeros."""
    if len(results) == 1:
        return results[0]
    last = results[2] if len(results) > 2 else None
    if last is not None and last.dtype == torch.int32:
        return Quantized(results[0], results[1], last)
    return Quantized(results[0], results[1], None, last)


def narrow(x: Tensor) -> Tensor:
    """Under autocast, float32 is taken too."""
    return x.to(get_autocast_dtype(x) or x.dtype) if x.dtype == torch.float32 else x


def check_rows(x: Tensor) -> None:
    if x.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(f"the input is {x.dtype}, but must be torch.bfloat16 or torch.float16")
    if x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError(f"the input has shape {list(x.shape)}, and so no columns")


def _fit(scheme: str, x: Tensor, options: Mapping[str, object], groups: Tensor | None) -> str:
    """The scheme's problem that takes those tensors."""
    check_rows(x)
    experts = None if groups is None else specialize(groups.numel())
    words = spell({**options, "act_dtype": x.dtype, "experts": experts})
    return create_row_problem(scheme, specialize(x.shape[-1]), words)


def run_quantizer(
    problem: str,
    x: Tensor,
    groups: Tensor | None = None,
    given_scale: Tensor | None = None,
    out: Quantized | None = None,
) -> Quantized:
    inputs = {"a": x}
    if groups is not None:
        inputs["groups"] = groups
    if given_scale is not None:
        inputs["given_scale"] = given_scale
    results = launch(problem, inputs, targets=() if out is None else list_targets(problem, out))
    roles = list_result_roles(problem)
    # FP8 codes under a static scale need no other.
    scale = results[1] if "out_scale" in roles else inputs["given_scale"]
    zero, sums = (results[-1] if role in roles else None for role in ("out_zero", "out_sums"))
    return Quantized(results[0], scale, zero, sums)


def _run_scheme(
    scheme: str,
    x: Tensor,
    options: Mapping[str, object],
    groups: Tensor | None,
    given_scale: Tensor | None,
    out: Quantized | None,
) -> Quantized:
    x = narrow(x)
    return run_quantizer(_fit(scheme, x, options, groups), x, groups, given_scale, out)


def _quantize_to_bytes(
    scheme: str,
    x: Tensor,
    scale: Tensor | None,
    groups: Tensor | None,
    out: Quantized | None,
    options: QuantizerOptions,
) -> Quantized:
    if scale is None:
        return _run_scheme(scheme, x, options, groups, None, out)
    if "quant_granularity" in options:
        raise ValueError("give a static scale or a quant_granularity, but not both")
    static = {**options, "quant_granularity": "static"}
    return _run_scheme(scheme, x, static, groups, scale, out)


def quantize_fp8(
    x: Tensor,
    *,
    scale: Tensor | None = None,
    groups: Tensor | None = None,
    out: Quantized | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """To e4m3, with a scale for each 128 columns of a row unless a static `scale` is given.

    With `groups`, `x` is [E, M, K], and only that many rows of each expert are live.
    """
    return _quantize_to_bytes("quant-fp8", x, scale, groups, out, options)


def quantize_int8(
    x: Tensor,
    *,
    scale: Tensor | None = None,
    groups: Tensor | None = None,
    out: Quantized | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """To int8, with a scale for each row. A static `scale` is repeated, and NaN marks a bad row.

    With `asymmetric`, each row has a zero point too, and a static `scale` is [scale, zero].
    """
    return _quantize_to_bytes("quant-int8", x, scale, groups, out, options)


def quantize_nvfp4(
    x: Tensor,
    global_scale: Tensor,
    *,
    groups: Tensor | None = None,
    out: Quantized | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """To pairs of e2m1, with swizzled e4m3 scales that are multiplied by `global_scale`."""
    return _run_scheme("quant-nvfp4", x, options, groups, global_scale, out)


def silu_mul(x: Tensor, *, groups: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """`silu(g) * u`, where g and u are the halves of each row."""
    x = narrow(x)
    inputs = {"a": x} if groups is None else {"a": x, "groups": groups}
    return launch(_fit("silu-mul", x, {}, groups), inputs, targets=() if out is None else (out,))[0]


def silu_mul_fp8(
    x: Tensor,
    *,
    scale: Tensor | None = None,
    groups: Tensor | None = None,
    out: Quantized | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """`silu_mul` and a quantiser to e4m3, in one kernel."""
    return _quantize_to_bytes("silu-mul-fp8", x, scale, groups, out, options)


def silu_mul_nvfp4(
    x: Tensor,
    global_scale: Tensor,
    *,
    groups: Tensor | None = None,
    out: Quantized | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """`silu_mul` and `quantize_nvfp4`, in one kernel."""
    return _run_scheme("silu-mul-nvfp4", x, options, groups, global_scale, out)
