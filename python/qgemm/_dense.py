"""A linear layer's call: its quantiser and its GEMM as one problem, and the shortest way to launch.

An eager model makes hundreds for each token, and the GPU waits for the host.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda

from qgemm._kernel import LAUNCHED, count_workspace, find_kernel, get_stream, stamp
from qgemm._library import LAUNCH_DEPENDENT, WORKSPACE, library
from qgemm._ops import NO_DERIVATIVE, is_eager, is_plain, launch, reverse_problem
from qgemm._options import Words, spell
from qgemm._problem import Problem
from qgemm._texts import constant

_MOST_PLANS = 1024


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


def project(
    problem: str, names: tuple[str, ...], reverse: str, x: Tensor, others: Sequence[Tensor]
) -> Tensor:
    """`problem` and `names` are `join`'s. `others` are those inputs as bytes, then the weight."""
    scales = {name: each.view(torch.float32) for name, each in zip(names, others, strict=False)}
    return launch(problem, {"a": x} | scales, others[len(names) :], 0, reverse)[0]


class _Plan(NamedTuple):
    """What follows from the input's shape and device."""

    layer: int
    m: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    workspace: int
    zeroed: int


class Call:
    """`project` for eager code. Each shape and weight takes the general way once, and then this."""

    def __init__(self, problem: str, names: tuple[str, ...], reverse: str) -> None:
        self._problem, self.names, self._reverse = problem, names, reverse
        self._kernel = find_kernel(problem)
        operands, weight = self._kernel.problem.get_operands(m=1), self._kernel.problem.weight
        self._a, self._out = operands["a"], operands["out"]
        self._dtype = self._out.dtype
        self._scales = [operands[name].operand for name in names]
        self._weight = [(each.operand, each.bytes) for each in weight.values()]
        self._views = len(names) + len(weight) + 2
        # Each view is an operand, an address, and two strides of zero. The workspace's is last.
        self._pack = struct.Struct("iP16x" * (self._views + 1)).pack
        self._plans: dict[tuple[torch.Size, torch.device], _Plan] = {}

    def __call__(self, x: Tensor, others: Sequence[Tensor]) -> Tensor:
        if not is_plain(x) or type(others[-1]) is not Tensor:
            return project(self._problem, self.names, self._reverse, x, others)
        if x.requires_grad and torch.is_grad_enabled():
            return _apply(x, self, others)  # type: ignore[no-any-return]
        return self.run(x, others)

    @functools.cached_property
    def transposed(self) -> "Call":
        if not self._reverse:
            raise RuntimeError(NO_DERIVATIVE)
        problem, back = reverse_problem(self._problem, self._reverse, self._a.dtype)
        return Call(problem, (), back)

    def differentiate(self, gradient: Tensor, weight: Sequence[Tensor]) -> Tensor:
        back = self.transposed
        if gradient.dtype != self._a.dtype:
            gradient = gradient.to(self._a.dtype)
        if is_eager():
            return back(gradient, weight)
        return project(back._problem, (), back._reverse, gradient, weight)

    def _run_and_plan(self, x: Tensor, others: Sequence[Tensor]) -> Tensor:
        out = project(self._problem, self.names, self._reverse, x, others)
        if (m := x.shape[:-1].numel()) and self._kernel.is_dense:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            layer = self._kernel.layers[x.device]
            plan = _Plan(layer, m, tuple(out.shape), out.stride(), *count_workspace(layer, m))
            self._plans[x.shape, x.device] = plan
        return out

    def run(self, x: Tensor, others: Sequence[Tensor]) -> Tensor:
        device, address = x.device, x.data_ptr()
        plan = self._plans.get((x.shape, device))
        if not plan or address % self._a.alignment or not x.is_contiguous():
            return self._run_and_plan(x, others)
        views, rest = [self._a.operand, address], iter(others)
        for operand in self._scales:
            views += operand, next(rest).data_ptr()
        for (operand, size), tensor in zip(self._weight, rest, strict=False):
            now = stamp(tensor)
            if tensor.__dict__.get(LAUNCHED) != now or tensor.nbytes != size:
                return self._run_and_plan(x, others)
            views += operand, now[0]
        layer, m, shape, strides, size, zeroed = plan
        # Inductor's allocators take half the time of `new_empty`, but only on the current GPU.
        if (index := device.index) is None or index == torch._C._cuda_getDevice():
            allocate = _empty_strided_cpu if index is None else _empty_strided_cuda
            out = allocate(shape, strides, self._dtype)
            scratch = allocate((size,), (1,), torch.uint8) if size else out
        else:
            out = x.new_empty(shape, dtype=self._dtype)
            scratch = x.new_empty(size, dtype=torch.uint8) if size else out
        if zeroed:
            scratch[:zeroed].zero_()
        packed = self._pack(
            *views, self._out.operand, out.data_ptr(), WORKSPACE, scratch.data_ptr()
        )
        count = self._views + (size > 0)
        library.qgemm_layer_launch(layer, m, 0, packed, count, LAUNCH_DEPENDENT, get_stream(device))
        return out


class _Eager(torch.autograd.Function):
    """The op's derivative for a call that skips the dispatcher, which costs several times more."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, call: Call, others: Sequence[Tensor]) -> Tensor:  # noqa: ANN401
        ctx.call = call
        ctx.save_for_backward(*others)
        return call.run(x, others)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:  # noqa: ANN401
        return ctx.call.differentiate(gradient, ctx.saved_tensors), None, None


# `Function.apply` would first look for torch.func's transforms, as `is_eager` has.
_apply = super(torch.autograd.Function, _Eager).apply  # type: ignore[attr-defined]
