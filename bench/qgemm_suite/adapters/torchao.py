"""torchao's Triton kernel for HQQ, which tunes itself for each shape."""

from torchao.prototype.hqq import triton_mixed_mm
from torchao.prototype.hqq.kernels import mixed_mm_kernel_max_autotune as tuner

from ..kernel import Kernel
from ..operands import Operands, pack_codes

CONFIGS = tuple(tuner.configs)


def finds_its_scales(tile: dict[str, int], group: int, transposed: bool) -> bool:
    """It indexes scales as if a tile spanned one group, and its tuner does not check outputs."""
    if transposed:
        return tile["BLOCK_N"] == group and tile["SPLIT_K"] == 1
    return tile["BLOCK_K"] * tile["SPLIT_K"] == group


def multiply(operands: Operands) -> Kernel:
    a, group = operands["a"], operands.get_block("b_scale")[1]
    tuner.configs = [
        each for each in CONFIGS if finds_its_scales(each.kwargs, group, operands.transposed)
    ]
    # Its key leaves out the direction.
    tuner.cache.clear()
    codes, zero = operands.get_unsigned_weight()
    weights = [pack_codes(codes, 4), operands["b_scale"], zero.to(a.dtype)]
    return Kernel(
        [each.T.contiguous() for each in weights],
        lambda *b: triton_mixed_mm(
            a, *b, group, transposed=operands.transposed, kernel_type="max_autotune"
        ),
    )
