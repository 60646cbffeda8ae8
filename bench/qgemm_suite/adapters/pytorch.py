"""The kernels that come with torch."""

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import RunError
from ..kernel import Kernel
from ..operands import Operands, pack_codes


def matmul(operands: Operands) -> Kernel:
    a, out = operands["a"], operands.make_output()
    return Kernel([operands["b"]], lambda b: torch.mm(a, b.T, out=out))


def scale_blocks(operands: Operands) -> Kernel:
    """`torch._scaled_mm` takes no padding, and is wrong where K / 128 would need it."""
    if operands.case.m % 4:
        raise RunError("M must be a multiple of 4")
    a, a_scale, b_scale = operands["a"], operands["a_scale"], operands["b_scale"]
    by_row = functional.ScalingType.BlockWise1x128
    by_block = functional.ScalingType.BlockWise128x128

    def launch(b: Tensor, scale: Tensor) -> Tensor:
        return functional.scaled_mm(
            a, b.T, a_scale, by_row, scale.T, by_block, output_dtype=operands.output_type
        )

    return Kernel([operands["b"], functional.pad(b_scale, (0, -b_scale.shape[1] % 4))], launch)


def scale_rows(operands: Operands) -> Kernel:
    a, a_scale, dtype = operands["a"], operands["a_scale"], operands.output_type
    return Kernel(
        [operands["b"], operands["b_scale"].view(1, -1)],
        lambda b, scale: torch._scaled_mm(a, b.T, a_scale, scale, out_dtype=dtype),
    )


def apply_scales(operands: Operands, sums: Tensor) -> Tensor:
    return sums.float() * operands["a_scale"] * operands["b_scale"].T


def scale_tensors(operands: Operands) -> Kernel:
    """The same codes under a scale of 1 each, so it does less than qgemm."""
    a, one = operands["a"], operands["a_scale"].new_ones(())
    return Kernel(
        [operands["b"]],
        lambda b: torch._scaled_mm(a, b.T, one, one, out_dtype=operands.output_type),
        lambda sums: apply_scales(operands, sums),
    )


def int_mm(operands: Operands) -> Kernel:
    """It writes unscaled int32."""
    if operands.case.m <= 16:
        raise RunError("M must be above 16")
    a = operands["a"]
    return Kernel(
        [operands["b"]], lambda b: torch._int_mm(a, b.T), lambda sums: apply_scales(operands, sums)
    )


def tinygemm(operands: Operands) -> Kernel:
    a, scale, group = operands["a"], operands["b_scale"], operands.get_block("b_scale")[1]
    codes, zero = operands.get_unsigned_weight()
    packed = torch._convert_weight_to_int4pack(codes[:, 0::2] << 4 | codes[:, 1::2], 8)
    # Its weight is (q - 8) * scale + offset.
    offset = ((8 - zero) * scale).to(scale.dtype)
    factors = torch.stack([scale.T, offset.T], dim=2).contiguous()
    return Kernel([packed, factors], lambda b, each: torch._weight_int4pack_mm(a, b, group, each))


def dequantize(operands: Operands) -> Kernel:
    """Eager torch writes out the 16-bit weight at each launch, and cuBLAS reads it."""
    a, codes, scale = operands["a"], operands["b"], operands["b_scale"]
    n, k = codes.shape
    is_packed = operands.weight_bits == 4

    def launch(stored: Tensor, scales: Tensor, zeros: Tensor | None = None) -> Tensor:
        if is_packed:
            stored = torch.stack([stored & 15, stored >> 4], dim=2)
        weight = stored.to(a.dtype).view(n, scales.shape[1], -1)
        if zeros is not None:
            weight.sub_(zeros[..., None])
        weight = weight.mul_(scales[..., None]).view(n, k)
        return a @ (weight if operands.transposed else weight.T)

    if not is_packed:
        return Kernel([codes, scale], launch)
    codes, zero = operands.get_unsigned_weight()
    return Kernel([pack_codes(codes, 4), scale, zero.to(a.dtype)], launch)
