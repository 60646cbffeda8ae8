"""Products, quantisers and gates on tensors."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._kernel import NO_EXTRAS
from qgemm._ops import launch
from qgemm._options import QuantizerOptions, spell
from qgemm._weight import PackedWeight


class Quantized(NamedTuple):
    """Activations whose values are `(codes - zero) * scale`. `sums` are each row's."""

    codes: Tensor
    scale: Tensor
    zero: Tensor | None = None
    sums: Tensor | None = None


def _multiply(
    a: Tensor | Quantized,
    weight: PackedWeight,
    options: str,
    groups: Tensor | None,
    expected_m: int,
) -> list[Tensor]:
    if isinstance(a, Tensor):
        codes, extras = a, NO_EXTRAS if groups is None else (None, None, None, groups, None)
    else:
        codes, scale, zero, sums = Quantized(*a)
        extras = (scale, zero, sums, groups, None)
    return launch(weight._problem, options, codes, extras, weight._get_tensors(), expected_m)


def matmul(
    a: Tensor | Quantized,
    weight: PackedWeight,
    *,
    transposed: bool = False,
    groups: Tensor | None = None,
    expected_m: int = 0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """`a @ weight.T + bias`, and then the weight's gate if it has one; or `a @ weight`.

    With experts, `groups` has each one's live rows, or each row's expert if they are contiguous.
    `expected_m` is a typical count of live rows, and only chooses the kernel.
    """
    if weight._quantizes:
        raise ValueError("this weight's product ends in a quantiser; call matmul_quantize")
    options = ""
    if transposed or out_dtype is not None:
        options = " ".join(spell({"transposed": transposed, "out_dtype": out_dtype}))
    return _multiply(a, weight, options, groups, expected_m)[0]


def matmul_quantize(
    a: Tensor | Quantized,
    weight: PackedWeight,
    *,
    groups: Tensor | None = None,
    expected_m: int = 0,
) -> Quantized:
    """The product, gate and quantiser of a weight with `ending="silu-mul-fp8"`, in one kernel."""
    if not weight._quantizes:
        raise ValueError("this weight's product ends in no quantiser; call matmul")
    codes, scale = _multiply(a, weight, "", groups, expected_m)
    return Quantized(codes, scale)


def run_quantizer(
    problem: str,
    x: Tensor,
    options: Mapping[str, object],
    groups: Tensor | None = None,
    given_scale: Tensor | None = None,
    is_static: bool = False,
) -> Quantized:
    """With `is_static`, the given scale is the only one."""
    words = " ".join(spell(options))
    codes, *others = launch(problem, words, x, (None, None, None, groups, given_scale))
    if is_static and given_scale is not None:
        others = [given_scale, *others]
    return Quantized(codes, others[0], None, others[1] if len(others) > 1 else None)


def _quantize_to_bytes(
    scheme: str, x: Tensor, scale: Tensor | None, groups: Tensor | None, options: QuantizerOptions
) -> Quantized:
    if scale is None:
        return run_quantizer(scheme, x, options, groups)
    if "quant_granularity" in options:
        raise ValueError("give a static scale or a quant_granularity, but not both")
    static = {**options, "quant_granularity": "static"}
    return run_quantizer(scheme, x, static, groups, scale, is_static=True)


def quantize_fp8(
    x: Tensor,
    *,
    scale: Tensor | None = None,
    groups: Tensor | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """To e4m3, with a scale for each 128 columns of a row unless a static `scale` is given.

    With `groups`, `x` is [E, M, K], and only that many rows of each expert are live.
    """
    return _quantize_to_bytes("quant-fp8", x, scale, groups, options)


def quantize_int8(
    x: Tensor,
    *,
    scale: Tensor | None = None,
    groups: Tensor | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """To int8, with a scale for each row unless a static `scale` is given."""
    return _quantize_to_bytes("quant-int8", x, scale, groups, options)


def quantize_nvfp4(
    x: Tensor,
    global_scale: Tensor,
    *,
    groups: Tensor | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """To pairs of e2m1, with swizzled e4m3 scales that are multiplied by `global_scale`."""
    return run_quantizer("quant-nvfp4", x, options, groups, global_scale)


def silu_mul(x: Tensor, *, groups: Tensor | None = None) -> Tensor:
    """`silu(g) * u`, where g and u are the halves of each row."""
    return launch("silu-mul", "", x, (None, None, None, groups, None))[0]


def silu_mul_fp8(
    x: Tensor,
    *,
    scale: Tensor | None = None,
    groups: Tensor | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """`silu_mul` and a quantiser to e4m3, in one kernel."""
    return _quantize_to_bytes("silu-mul-fp8", x, scale, groups, options)


def silu_mul_nvfp4(
    x: Tensor,
    global_scale: Tensor,
    *,
    groups: Tensor | None = None,
    **options: Unpack[QuantizerOptions],
) -> Quantized:
    """`silu_mul` and `quantize_nvfp4`, in one kernel."""
    return run_quantizer("silu-mul-nvfp4", x, options, groups, global_scale)
