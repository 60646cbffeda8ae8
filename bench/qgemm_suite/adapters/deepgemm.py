"""DeepGEMM, with dependent launch on and kernels compiled for their N and K."""

import deep_gemm
from torch import Tensor

from ..kernel import Kernel
from ..operands import Operands, pad_token_scales


def multiply(operands: Operands) -> Kernel:
    deep_gemm.set_pdl(True)
    # In any other layout, each launch would first transpose the scales.
    a = operands["a"], pad_token_scales(operands["a_scale"])[..., : operands.case.m].mT
    out = operands.make_output()
    counts = operands["groups"].flatten() if "groups" in operands else None

    def launch(*b: Tensor) -> Tensor:
        if counts is None:
            deep_gemm.fp8_gemm_nt(a, b, out, compiled_dims="nk")
        else:
            deep_gemm.fp8_m_grouped_gemm_nt_masked(
                a, b, out, counts, operands.case.m, compiled_dims="nk"
            )
        return out

    return Kernel([operands["b"], operands["b_scale"]], launch)
