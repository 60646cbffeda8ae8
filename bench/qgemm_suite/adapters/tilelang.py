"""Block-scaled FP8 in TileLang, which is a language and ships no such kernel.

The tiles and stages are those of its DeepGEMM example.
"""

import tilelang
import tilelang.language as tl
from torch import Tensor

from ..errors import RunError
from ..kernel import Kernel
from ..operands import Operands

BLOCK = 128


def write_program(m: int, n: int, k: int) -> object:
    steps, bands = k // BLOCK, -(-n // BLOCK)
    tile = (BLOCK, BLOCK)

    def product(
        a: tl.Tensor((m, k), "float8_e4m3fn"),
        a_scale: tl.Tensor((steps, m), "float32"),
        b: tl.Tensor((n, k), "float8_e4m3fn"),
        b_scale: tl.Tensor((bands, steps), "float32"),
        out: tl.Tensor((m, n), "bfloat16"),
    ) -> None:
        with tl.Kernel(bands, -(-m // BLOCK), threads=256) as (across, down):
            tokens = tl.alloc_shared(tile, "float8_e4m3fn")
            weights = tl.alloc_shared(tile, "float8_e4m3fn")
            staged = tl.alloc_shared(tile, "bfloat16")
            factors = tl.alloc_shared((BLOCK,), "float32")
            partial = tl.alloc_fragment(tile, "float32")
            total = tl.alloc_fragment(tile, "float32")
            tl.use_swizzle(panel_size=10)
            tl.clear(total)
            for step in tl.Pipelined(steps, num_stages=4):
                tl.copy(a[down * BLOCK, step * BLOCK], tokens)
                tl.copy(b[across * BLOCK, step * BLOCK], weights)
                for row in tl.Parallel(BLOCK):
                    factors[row] = a_scale[step, down * BLOCK + row] * b_scale[across, step]
                tl.gemm(tokens, weights, partial, transpose_B=True, clear_accum=True)
                for row, column in tl.Parallel(*tile):
                    total[row, column] += partial[row, column] * factors[row]
            tl.copy(total, staged)
            tl.copy(staged, out[down * BLOCK, across * BLOCK])

    return tl.prim_func(product)


def multiply(operands: Operands) -> Kernel:
    case = operands.case
    if case.k % BLOCK:
        raise RunError(f"K must be a multiple of {BLOCK}")
    product = tilelang.compile(write_program(case.m, case.n, case.k))
    a, a_scale, out = operands["a"], operands["a_scale"].T.contiguous(), operands.make_output()

    def launch(b: Tensor, scale: Tensor) -> Tensor:
        product(a, a_scale, b, scale, out)
        return out

    return Kernel([operands["b"], operands["b_scale"]], launch)
