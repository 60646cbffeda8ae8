"""vLLM's kernels, with weights prepared as its layers prepare them."""

import torch
from torch import Tensor
from vllm import _custom_ops as ops
from vllm.model_executor.layers.quantization.utils import fp8_utils, marlin_utils, marlin_utils_fp8
from vllm.scalar_type import scalar_types

from ..kernel import Kernel
from ..operands import Operands, pack_codes


def triton(operands: Operands) -> Kernel:
    a, a_scale, block = operands["a"], operands["a_scale"], operands.get_block("b_scale")

    def launch(b: Tensor, scale: Tensor) -> Tensor:
        return fp8_utils.w8a8_triton_block_scaled_mm(
            a, b, a_scale, scale, block, operands.output_type
        )

    return Kernel([operands["b"], operands["b_scale"]], launch)


def cutlass(operands: Operands) -> Kernel:
    a, a_scale, dtype = operands["a"], operands["a_scale"], operands.output_type
    return Kernel(
        [operands["b"], operands["b_scale"]],
        lambda b, scale: ops.cutlass_scaled_mm(a, b.T, a_scale, scale.T, dtype),
    )


def pack_words(operands: Operands) -> Tensor:
    """GPTQ's [K / p, N], but column-major."""
    if operands.weight_bits == 8:
        return operands["b"].view(torch.int32).T
    return pack_codes(operands.get_unsigned_weight()[0], 4).view(torch.int32).T


def marlin(operands: Operands) -> Kernel:
    a, n, k, bits = operands["a"], operands.case.n, operands.case.k, operands.weight_bits
    packed = ops.gptq_marlin_repack(pack_words(operands).contiguous(), k, n, bits)
    group = operands.get_block("b_scale")[1] or -1
    scales = marlin_utils.marlin_permute_scales(operands["b_scale"].T.contiguous(), k, n, group)
    locks = marlin_utils.marlin_make_workspace_new(a.device)
    if bits == 8:
        return Kernel(
            [packed, marlin_utils_fp8.fp8_fused_exponent_bias_into_scales(scales)],
            lambda *b: marlin_utils_fp8.apply_fp8_marlin_linear(a, *b, locks, n, k, None),
        )
    no_zeros = packed.new_empty(0)
    return Kernel(
        [packed, scales],
        lambda *b: marlin_utils.apply_gptq_marlin_linear(
            a, *b, no_zeros, locks, scalar_types.uint4b8, n, k
        ),
    )


def machete(operands: Operands) -> Kernel:
    a, kind, group = operands["a"], scalar_types.uint4b8, operands.get_block("b_scale")[1]
    packed = ops.machete_prepack_B(pack_words(operands), a.dtype, kind, a.dtype)
    return Kernel(
        [packed, operands["b_scale"].T.contiguous()],
        lambda b, scales: ops.machete_mm(a, b, kind, b_group_scales=scales, b_group_size=group),
    )
