"""Products, quantisers and gates on tensors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._kernel import NO_EXTRAS, Extras, Words
from qgemm._ops import launch
from qgemm._options import QuantizerOptions, spell
from qgemm._weight import PackedWeight


class Quantized(NamedTuple):
    """Activations whose values are `(codes - zero) * scale`. `sums` are each row's."""

    codes: Tensor
    scale: Tensor
    zero: Tensor | None = None
    sums: Tensor | None = None


def get_autocast_dtype(x: Tensor) -> torch.dtype | None:
    """What autocast would make of `x` in a linear layer, if it is on."""
    if not torch._C._is_any_autocast_enabled() or x.is_meta:
        return None
    kind = x.device.type
    is_cast = x.is_floating_point() and x.itemsize in (2, 4) and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if is_cast else None


def multiply(
    a: Tensor | Quantized,
    weight: PackedWeight,
    options: Words = (),
    groups: Tensor | None = None,
    expected_m: int = 0,
    act_dtype: torch.dtype | None = None,
) -> Sequence[Tensor]:
    """Plain activations are taken as `act_dtype`, whichever type the weight was packed for."""
    tensors = weight._get_tensors()
    extras: Extras
    if isinstance(a, Tensor):
        codes, extras = a, NO_EXTRAS if groups is None else (None, None, None, groups, None)
        if act_dtype and weight._act_dtype.itemsize == 2:
            codes = a.to(act_dtype)
            if act_dtype != weight._act_dtype:
                options = (*spell({"act_dtype": act_dtype}), *options)
                if "b_scale" not in weight._names:
                    tensors[0] = tensors[0].view(weight._act_dtype).to(act_dtype)
    else:
        codes, scale, zero, sums = Quantized(*a)
        if zero is not None and zero.numel() == 1:
            zero = zero.reshape(()).expand(scale.shape)
        extras = (scale, zero, sums, groups, None)
    return launch(weight._problem, options, codes, extras, tensors, expected_m)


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
    options: Words = ()
    if transposed or out_dtype is not None:
        options = spell({"transposed": transposed, "out_dtype": out_dtype})
    dtype = get_autocast_dtype(a) if isinstance(a, Tensor) else None
    return multiply(a, weight, options, groups, expected_m, dtype)[0]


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
    dtype = get_autocast_dtype(a) if isinstance(a, Tensor) else None
    codes, scale = multiply(a, weight, (), groups, expected_m, dtype)
    return Quantized(codes, scale)


def _narrow(x: Tensor) -> Tensor:
    """Under autocast, float32 is taken too."""
    return x.to(get_autocast_dtype(x) or x.dtype) if x.dtype == torch.float32 else x


def run_quantizer(
    problem: str,
    x: Tensor,
    options: Mapping[str, object],
    groups: Tensor | None = None,
    given_scale: Tensor | None = None,
    has_sums: bool = False,
) -> Quantized:
    extras = (None, None, None, groups, given_scale)
    codes, *others = launch(problem, spell(options), _narrow(x), extras)
    sums = others.pop() if has_sums or options.get("row_sums") else None
    # FP8 codes under a static scale need no other.
    scale = others[0] if others else given_scale
    assert scale is not None
    return Quantized(codes, scale, None, sums)


def _quantize_to_bytes(
    scheme: str, x: Tensor, scale: Tensor | None, groups: Tensor | None, options: QuantizerOptions
) -> Quantized:
    if scale is None:
        return run_quantizer(scheme, x, options, groups)
    if "quant_granularity" in options:
        raise ValueError("give a static scale or a quant_granularity, but not both")
    static = {**options, "quant_granularity": "static"}
    return run_quantizer(scheme, x, static, groups, scale)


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
    """To int8, with a scale for each row. A static `scale` is repeated, and NaN marks a bad row."""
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
    return launch("silu-mul", (), _narrow(x), (None, None, None, groups, None))[0]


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
