"""A linear layer's call: its quantiser and its GEMM as one problem, and the shortest way to launch.

An eager model makes hundreds for each token, and the GPU waits for the host.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import _C, Tensor, uint8
from torch._C._dynamo import guards

from qgemm._format import WeightFormat
from qgemm._kernel import count_workspace, find_kernel
from qgemm._library import WORKSPACE, bind_launch
from qgemm._ops import NO_DERIVATIVE, TO_TRANSPOSED, is_eager, is_plain, launch, reverse_problem
from qgemm._options import spell
from qgemm._problem import Problem
from qgemm._texts import constant

_MOST_PLANS = 1024
# Inductor's. They take a third of the time of `new_empty`, but know only the current GPU.
_allocate_on_host: Callable[..., Tensor] = guards._empty_strided_cpu  # type: ignore[attr-defined]
_allocate_on_gpu: Callable[..., Tensor] = guards._empty_strided_cuda  # type: ignore[attr-defined]


def _join(gemm: str, quantizer: str | None, dtype: torch.dtype) -> tuple[str, tuple[str, ...]]:
    """The problem that takes `dtype`, and its inputs after the first. Each is the static scale."""
    first = Problem.parse(quantizer or gemm)
    own = first.get_operands()["a"].dtype
    if own != dtype:
        first = Problem.parse(first.text, *spell({"act_dtype": dtype}))
    if quantizer is None:
        return first.text, ()
    # An output of the input's type follows it.
    follows = dtype != own == Problem.parse(gemm).get_operands()["out"].dtype
    options = spell({"out_dtype": dtype}) if follows else ()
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


@constant
def describe_call(
    gemm: str, quantizer: str | None, dtype: torch.dtype
) -> tuple[str, tuple[str, ...], str]:
    """As the first arguments of `project`."""
    is_linear = quantizer is None and not WeightFormat(Problem.parse(gemm))._is_gated
    return *_join(gemm, quantizer, dtype), TO_TRANSPOSED if is_linear else ""


def project(
    problem: str, names: tuple[str, ...], reverse: str, x: Tensor, others: Sequence[Tensor]
) -> Tensor:
    """`others` are the inputs that `names` lists, as bytes, and then the weight."""
    scales = {name: each.view(torch.float32) for name, each in zip(names, others, strict=False)}
    return launch(problem, {"a": x} | scales, others[len(names) :], 0, reverse)[0]


class _Plan(NamedTuple):
    """What follows from the input's shape and device."""

    launch: Callable[[bytes, int], None]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    workspace: int
    zeroed: int


class Call:
    """`project` for eager code. Each shape takes the general way once, and then this."""

    def __init__(self, problem: str, names: tuple[str, ...], reverse: str) -> None:
        self._problem, self.names, self._reverse = problem, names, reverse
        self._project = functools.partial(project, problem, names, reverse)
        self._kernel = find_kernel(problem)
        operands, weight = self._kernel.problem.get_operands(m=1), self._kernel.problem.weight
        self._a, self._out = operands["a"], operands["out"]
        self._dtype = self._out.dtype
        # Where each is in `others`, its operand, and a weight's bytes and alignment.
        self._scales = [(place, operands[name].operand) for place, name in enumerate(names)]
        self._weight = [
            (place, each.operand, each.bytes, each.alignment)
            for place, each in enumerate(weight.values(), len(names))
        ]
        # Each view is an operand, an address, and two strides of zero. The workspace's is last.
        self._view_count = len(names) + len(weight) + 3
        self._pack = struct.Struct("iP16x" * self._view_count).pack
        self._plans: dict[tuple[torch.Size, int], _Plan] = {}

    def multiply(self, x: Tensor, others: Sequence[Tensor]) -> Tensor:
        # `is_plain` takes several times as long. What else it would find has no address.
        has_memory = type(x) is Tensor is type(others[-1]) and _C._has_storage(x)
        if not has_memory or x.is_neg():
            return self._project(x, others)
        if x.requires_grad and torch.is_grad_enabled():
            return _apply(x, self, others)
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
        return (back.multiply if is_eager() else back._project)(gradient, weight)

    def _run_and_plan(self, x: Tensor, others: Sequence[Tensor]) -> Tensor:
        out = self._project(x, others)
        if (m := x.shape[:-1].numel()) and self._kernel.is_dense and is_plain(x):
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            layer = self._kernel.layers[x.device]
            size, zeroed = count_workspace(layer, m)
            bound = bind_launch(layer, m, self._view_count - (not size))
            plan = _Plan(bound, tuple(out.shape), out.stride(), size, zeroed)
            self._plans[x.shape, x.get_device()] = plan
        return out

    def run(self, x: Tensor, others: Sequence[Tensor]) -> Tensor:
        index, address = x.get_device(), x.data_ptr()
        plan = self._plans.get((x.shape, index))
        if not (plan and address and x.is_contiguous()) or address % self._a.alignment:
            return self._run_and_plan(x, others)
        views = [self._a.operand, address]
        for place, operand in self._scales:
            views += operand, others[place].data_ptr()
        for place, operand, size, alignment in self._weight:
            tensor = others[place]
            address = tensor.data_ptr()
            fits = tensor.nbytes == size and tensor.get_device() == index and tensor.is_contiguous()
            if not (fits and address) or address % alignment:
                return self._run_and_plan(x, others)
            views += operand, address
        start, shape, strides, size, zeroed = plan
        if index < 0 or index == _C._cuda_getDevice():
            allocate = _allocate_on_host if index < 0 else _allocate_on_gpu
            out = allocate(shape, strides, self._dtype)
            scratch = allocate((size,), (1,), uint8) if size else out
        else:
            out = x.new_empty(shape, dtype=self._dtype)
            scratch = x.new_empty(size, dtype=uint8) if size else out
        if zeroed:
            scratch[:zeroed].zero_()
        views += self._out.operand, out.data_ptr(), WORKSPACE, scratch.data_ptr()
        start(self._pack(*views), 0 if index < 0 else _C._cuda_getCurrentRawStream(index))
        return out


@functools.cache
def find_call(gemm: str, quantizer: str | None, dtype: torch.dtype) -> Call:
    return Call(*describe_call(gemm, quantizer, dtype))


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
_apply: Callable[..., Tensor] = super(torch.autograd.Function, _Eager).apply
