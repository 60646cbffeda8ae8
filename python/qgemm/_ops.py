"""`torch.ops.qgemm.launch`, through which torch.compile and autograd see every kernel."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import _C, Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad, profiler
from torch.compiler import is_compiling

from qgemm._kernel import Inputs, Targets, Workspace, check_target, find_kernel
from qgemm._options import spell
from qgemm._texts import apply_options, constant

_PLAIN_KEYS = (
    _C._dispatch_keys(torch.empty(0, device="cpu"))
    | DispatchKeySet(DispatchKey.CUDA)
    | DispatchKeySet(DispatchKey.AutogradCUDA)
    | DispatchKeySet(DispatchKey.AutocastCUDA)
).raw_repr()

# For a plain GEMM, the option that turns it into its gradient's.
TO_TRANSPOSED, TO_FORWARD = "transposed", "transposed=false"


def get_autocast_dtype(x: Tensor) -> torch.dtype | None:
    """What autocast would make of `x` in a linear layer, if it is on."""
    if not _C._is_any_autocast_enabled() or x.is_meta:
        return None
    kind = x.device.type
    is_cast = x.is_floating_point() and x.itemsize in (2, 4) and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if is_cast else None


@constant
def _encode(problem: str, reverse: str, names: tuple[str, ...]) -> str:
    """Inductor writes an op's arguments into its code, so they hold no text that could run."""
    return "_".join([word.encode().hex() for word in (problem, reverse, *names)])


@functools.cache
def _decode(key: str) -> tuple[str, str, list[str]]:
    problem, reverse, *names = (bytes.fromhex(word).decode() for word in key.split("_"))
    return problem, reverse, names


@torch.library.custom_op("qgemm::launch", mutates_args=())
def _launch(
    key: str, inputs: Sequence[Tensor], weight: Sequence[Tensor], expected_m: int
) -> list[Tensor]:
    problem, _, names = _decode(key)
    return find_kernel(problem).run(dict(zip(names, inputs, strict=True)), weight, expected_m)


@_launch.register_fake
def _trace(
    key: str, inputs: Sequence[Tensor], weight: Sequence[Tensor], expected_m: int
) -> list[Tensor]:
    problem, _, names = _decode(key)
    kernel, named = find_kernel(problem), dict(zip(names, inputs, strict=True))
    axes, _ = kernel.check(named, weight)
    return kernel.allocate(named, axes)


@_launch.register_vmap
def _map(info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[list[Tensor], list[int]]:  # noqa: ANN401
    def select(value: Any, axis: Any, index: int) -> Any:  # noqa: ANN401
        if isinstance(axis, list | tuple):
            return [select(each, along, index) for each, along in zip(value, axis, strict=True)]
        return value if axis is None else value.select(axis, index)

    results = [_launch(*select(arguments, axes, index)) for index in range(info.batch_size)]
    stacks = [torch.stack(each) for each in zip(*results, strict=True)]
    return stacks, [0] * len(stacks)


@torch.library.custom_op("qgemm::refuse_gradient", mutates_args=())
def _refuse_gradient(
    gradients: Sequence[Tensor], shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    """An op, so that it fails only if the backward runs, and not when it is compiled."""
    raise RuntimeError(NO_DERIVATIVE)


NO_DERIVATIVE = (
    "qgemm has a derivative only for plain products of 16-bit activations, "
    "with no experts and no epilogue"
)
_refuse_gradient.register_fake(
    lambda gradients, shape, dtype: gradients[0].new_empty(shape, dtype=dtype)
)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:  # noqa: ANN401
    key, tensors, weight, ctx.expected_m = inputs
    ctx.problem, ctx.reverse, _ = _decode(key)
    ctx.types = [(each.shape, each.dtype) for each in tensors]
    ctx.save_for_backward(*weight)


@constant
def reverse_problem(problem: str, direction: str, dtype: torch.dtype) -> tuple[str, str]:
    """The GEMM with the same packed weight, in the other direction; and its own `reverse`."""
    types = spell({"act_dtype": dtype, "out_dtype": dtype})
    back = TO_FORWARD if direction == TO_TRANSPOSED else TO_TRANSPOSED
    return apply_options(problem, (*types, direction, "bias=false")), back


def _backward(ctx: Any, gradients: Sequence[Tensor]) -> tuple[Any, ...]:  # noqa: ANN401
    weight = ctx.saved_tensors
    results: Sequence[Tensor | None]
    if ctx.reverse:
        [(_, dtype)] = ctx.types
        problem, back = reverse_problem(ctx.problem, ctx.reverse, dtype)
        results = launch(problem, {"a": gradients[0].to(dtype)}, weight, ctx.expected_m, back)
    else:
        results = [
            _refuse_gradient(list(gradients), shape, dtype) if dtype.is_floating_point else None
            for shape, dtype in ctx.types
        ]
    return None, list(results), [None] * len(weight), None


_launch.register_autograd(_backward, setup_context=_save)


def _divide(key: str, tensors: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Into the inputs and the weight."""
    count = len(_decode(key)[2])
    return list(tensors[:count]), list(tensors[count:])


class _Transformed(torch.autograd.Function):
    """The op for `torch.func` and forward-mode AD, whose tangents it would drop."""

    generate_vmap_rule = True

    @staticmethod
    def forward(key: str, expected_m: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(_launch(key, *_divide(key, tensors), expected_m))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:  # noqa: ANN401
        key, expected_m, *tensors = inputs
        given, weight = _divide(key, tensors)
        _save(ctx, (key, given, weight, expected_m), output)
        ctx.save_for_forward(*weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:  # noqa: ANN401
        _, results, weight, _ = _backward(ctx, gradients)
        return None, None, *results, *weight

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, ...]:  # noqa: ANN401
        if not ctx.reverse:
            raise RuntimeError(NO_DERIVATIVE)
        problem = apply_options(ctx.problem, ("bias=false",))
        return tuple(launch(problem, {"a": tangents[2]}, ctx.saved_tensors, 0, ctx.reverse))


def is_plain(tensor: Tensor) -> bool:
    """Whether its memory and any gradient are all that there is to it."""
    if type(tensor) is not Tensor and type(tensor) is not torch.nn.Parameter:
        return False
    return not _C._dispatch_keys(tensor).raw_repr() & ~_PLAIN_KEYS


def _is_transformed() -> bool:
    return forward_ad._current_level >= 0 or _C._are_functorch_transforms_active()


def is_eager() -> bool:
    """Whether nothing traces, transforms or watches ops."""
    return not (
        is_compiling()
        or _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._is_tracing()
        or profiler._is_profiler_enabled
        or _is_transformed()
    )


def _needs_dispatcher(inputs: Inputs, weight: Sequence[Tensor], targets: Targets) -> bool:
    if not is_eager() or (weight and type(weight[0]) not in (Tensor, torch.nn.Parameter)):
        return True
    has_gradients = torch.is_grad_enabled()
    return any(
        each is not None and (not is_plain(each) or (has_gradients and each.requires_grad))
        for each in (*inputs.values(), *targets)
    )


def _deliver(result: Tensor, target: Tensor | None) -> Tensor:
    if target is None or target is result:
        return result
    check_target(target, result.shape, result.dtype, result.device)
    return target.copy_(result)


def launch(
    problem: str,
    inputs: Inputs,
    weight: Sequence[Tensor] = (),
    expected_m: int = 0,
    reverse: str = "",
    targets: Targets = (),
    workspace: Workspace | None = None,
) -> Sequence[Tensor]:
    """Returns the results of the function `problem`. Without `reverse` it has no derivative."""
    results: Sequence[Tensor]
    if _is_transformed():
        key = _encode(problem, reverse, tuple(inputs))
        results = _Transformed.apply(key, expected_m, *inputs.values(), *weight)  # type: ignore[no-untyped-call]
    elif _needs_dispatcher(inputs, weight, targets):
        key = _encode(problem, reverse, tuple(inputs))
        results = _launch(key, list(inputs.values()), list(weight), expected_m)
    else:
        # The dispatcher would cost more than all the rest.
        results = find_kernel(problem).run(inputs, weight, expected_m, targets, workspace)
    if targets:
        return [_deliver(*pair) for pair in zip(results, targets, strict=True)]
    return results
