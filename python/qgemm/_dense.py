"""A linear layer's call: its quantiser and its GEMM as one problem, and the shortest way to launch.

An eager model makes hundreds for each token, and the GPU waits for the host.
"""

import functools
import struct
from collections.abc import Sequence

import torch
from torch import Tensor

from qgemm._kernel import count_workspace, find_kernel, get_stream, is_unchanged
from qgemm._library import LAUNCH_DEPENDENT, WORKSPACE, library
from qgemm._ops import TO_TRANSPOSED, is_eager, is_plain, launch, run_with_gradient
from qgemm._options import Words, spell
from qgemm._problem import Problem
from qgemm._texts import constant


@constant
def join(
    gemm: str, quantizer: str | None, dtype: torch.dtype, options: Words
) -> tuple[str, tuple[str, ...]]:
    """The problem that takes `dtype`, and its inputs after the first. Each is the static scale."""
    first = Problem.parse(quantizer or gemm)
    if first.get_operands()["a"].dtype != dtype:
        first = Problem.parse(first.text, *spell({"act_dtype": dtype}))
    if quantizer is None:
        return first.text, ()
    made = first.get_operands(m=2).get("out_scale")
    if made and made.dtype.is_floating_point:
        # Codes under a static scale may come with it for each row.
        has_rows = made.block_rows == 1 and not made.block_columns
        options += spell(
            {"act_scale_dtype": made.dtype, "act_granularity": "token" if has_rows else None}
        )
    second = Problem.parse(gemm, *options)
    joined = first.append(second.text, len(first.signature[1]))
    return joined.text, tuple(name for name in joined.signature[0][1:] if name not in joined.weight)


class _Call:
    """What `Kernel.run` works out for each call, where every tensor is dense and aligned."""

    def __init__(self, problem: str, names: tuple[str, ...]) -> None:
        self._kernel = find_kernel(problem)
        operands, weight = self._kernel.problem.get_operands(m=1), self._kernel.problem.weight
        a, out = operands["a"], operands["out"]
        self._others = [operands[name] for name in (*names, *weight)]
        self._a, self._out = a, out
        self._out_dtype = out.dtype
        # Each view is an operand, an address, and two strides of zero.
        self._pack = struct.Struct("iP16x" * (len(self._others) + 3)).pack

    def run(self, x: Tensor, others: Sequence[Tensor]) -> Tensor | None:
        """None if the call needs any more care than this."""
        *axes, columns = x.shape or (0,)
        device, address = x.device, x.data_ptr()
        layer = self._kernel.layers.get(device)
        if not (
            layer and self._kernel.is_dense and columns == self._a.columns and x.is_contiguous()
        ):
            return None
        if not (m := x.numel() // columns) or address % self._a.alignment:
            return None
        out = x.new_empty(*axes, self._out.columns, dtype=self._out_dtype)
        views = [self._a.operand, address, self._out.operand, out.data_ptr()]
        flags = LAUNCH_DEPENDENT
        for operand, tensor in zip(self._others, others, strict=True):
            address = tensor.data_ptr()
            if tensor.nbytes != operand.bytes or address % operand.alignment:
                return None
            if tensor.device != device or not tensor.is_contiguous():
                return None
            views += operand.operand, address
        for tensor in others:
            if not is_unchanged(tensor):
                flags = 0
        size, zeroed = count_workspace(layer, m)
        scratch = x.new_empty(size, dtype=torch.uint8) if size else out
        if zeroed:
            scratch[:zeroed].zero_()
        packed = self._pack(*views, WORKSPACE, scratch.data_ptr())
        count = len(views) // 2 + bool(size)
        library.qgemm_layer_launch(layer, m, 0, packed, count, flags, get_stream(device))
        return out


_find_call = functools.cache(_Call)


def project(
    problem: str,
    names: tuple[str, ...],
    x: Tensor,
    scale: Tensor | None,
    weight: Sequence[Tensor],
    is_linear: bool,
) -> Tensor:
    """`problem` and `names` are `join`'s, for the type of `x`. `scale` may be bytes."""
    reverse = TO_TRANSPOSED if is_linear else ""
    scales = [scale] * len(names) if scale is not None else []

    def run(x: Tensor) -> Tensor:
        out = _find_call(problem, names).run(x, [*scales, *weight]) if is_short else None
        if out is not None:
            return out
        inputs = {"a": x} | {
            name: each.view(torch.float32) for name, each in zip(names, scales, strict=True)
        }
        return launch(problem, inputs, weight, 0, reverse)[0]

    is_short = is_eager() and is_plain(x) and type(weight[0]) is Tensor
    if is_short and x.requires_grad and torch.is_grad_enabled():
        return run_with_gradient(run, problem, reverse, x, weight)
    return run(x)
