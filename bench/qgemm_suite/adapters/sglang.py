"""SGLang's Triton kernels, with the tuning that it ships."""

import torch
from sglang.kernels.ops.gemm.fp8_kernel import w8a8_block_fp8_matmul_triton
from sglang.kernels.ops.moe.ep_moe_kernels import silu_and_mul_masked_post_quant_fwd
from torch import Tensor

from ..kernel import Kernel
from ..operands import Operands

GROUP = 128


def gate_and_quantize(operands: Operands) -> Kernel:
    codes = torch.empty_like(operands.make_output(), dtype=torch.float8_e4m3fn)
    scales = codes.new_empty((*codes.shape[:2], operands.case.n // GROUP), dtype=torch.float32)
    counts, live = operands["groups"].flatten(), max(operands.counts)

    def launch(a: Tensor) -> Tensor:
        silu_and_mul_masked_post_quant_fwd(a, codes, scales, GROUP, counts)
        return codes

    return Kernel(
        [operands["a"]],
        launch,
        lambda out: out[:, :live].float() * scales[:, :live].repeat_interleave(GROUP, dim=2),
    )


def triton(operands: Operands) -> Kernel:
    if not operands.case.multiplies:
        return gate_and_quantize(operands)
    a, a_scale, dtype = operands["a"], operands["a_scale"], operands.output_type
    return Kernel(
        [operands["b"], operands["b_scale"]],
        lambda b, scale: w8a8_block_fp8_matmul_triton(a, b, a_scale, scale, [GROUP, GROUP], dtype),
    )
