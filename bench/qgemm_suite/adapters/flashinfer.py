"""FlashInfer's block-FP8 GEMM for Hopper, which swaps its operands below 32 rows."""

from flashinfer.gemm import fp8_blockscale_gemm_sm90

from ..errors import RunError
from ..kernel import Kernel
from ..operands import Operands, pad_token_scales


def multiply(operands: Operands) -> Kernel:
    if operands.case.n % 64 or operands.case.k % 128:
        raise RunError("N must be a multiple of 64, and K of 128")
    a, out = operands["a"], operands.make_output()
    # It documents [M, blocks], but checks nothing, and reads this layout.
    a_scale = pad_token_scales(operands["a_scale"])
    return Kernel(
        [operands["b"], operands["b_scale"]],
        lambda b, scale: fp8_blockscale_gemm_sm90(a, b, a_scale, scale, out),
    )
