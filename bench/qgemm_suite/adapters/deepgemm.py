"""DeepGEMM, with dependent launch on and kernels compiled for their N and K."""

import deep_gemm
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..kernel import Kernel
from ..operands import Operands, pad_token_scales

# The masked kernel stores whole tiles, so each expert needs room for them.
EXPERT_ROWS = 128


def multiply(operands: Operands) -> Kernel:
    deep_gemm.set_pdl(True)
    m = operands.case.m
    counts = operands["groups"].flatten() if "groups" in operands else None
    dead = 0 if counts is None else -m % EXPERT_ROWS
    codes = pad(operands["a"].view(torch.uint8), (0, 0, 0, dead)).view(operands["a"].dtype)
    # In any other layout, each launch would first transpose the scales.
    scales = pad_token_scales(pad(operands["a_scale"], (0, 0, 0, dead)))[..., : m + dead].mT
    out = pad(operands.make_output(), (0, 0, 0, dead))

    def launch(*b: Tensor) -> Tensor:
        if counts is None:
            deep_gemm.fp8_gemm_nt((codes, scales), b, out, compiled_dims="nk")
        else:
            deep_gemm.fp8_m_grouped_gemm_nt_masked(
                (codes, scales), b, out, counts, m, compiled_dims="nk"
            )
        return out

    return Kernel([operands["b"], operands["b_scale"]], launch)
