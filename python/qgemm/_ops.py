"""`torch.ops.qgemm.launch`, through which torch.compile and autograd see every kernel."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

from qgemm._kernel import EXTRAS, NO_EXTRAS, Extras, Kernel, Words, find_kernel
from qgemm._options import spell

_PLAIN_KEYS = (
    torch._C._dispatch_keys(torch.empty(0, device="cpu"))
    | DispatchKeySet(DispatchKey.CUDA)
    | DispatchKeySet(DispatchKey.AutogradCUDA)
    | DispatchKeySet(DispatchKey.AutocastCUDA)
).raw_repr()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _encode(problem: str, options: Words) -> str:
    """Inductor writes an op's arguments into its code, so they hold no text that could run."""
    return "_".join([word.encode().hex() for word in (problem, *options)])


@functools.cache
def _decode(key: str) -> tuple[str, Words]:
    problem, *options = (bytes.fromhex(word).decode() for word in key.split("_"))
    return problem, tuple(options)


def _find(problem: str, options: Words, a: Tensor, extras: Extras) -> Kernel:
    """A scheme's name stands for the problem that fits the tensors."""
    a_scale, _, _, groups, _ = extras
    if problem.startswith("func"):
        kernel = find_kernel(problem, options)
        changes = () if a_scale is None else kernel.list_changes_for(a_scale)
        return find_kernel(problem, options + changes) if changes else kernel
    if a.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(f"the input is {a.dtype}, but must be torch.bfloat16 or torch.float16")
    if a.ndim == 0 or a.shape[-1] == 0:
        raise ValueError(f"the input has shape {list(a.shape)}, and so no columns")
    sizes = {"act_dtype": a.dtype, "experts": None if groups is None else int(groups.numel())}
    return find_kernel(problem, (*options, *spell(sizes)), int(a.shape[-1]))


@torch.library.custom_op("qgemm::launch", mutates_args=())
def _launch(
    key: str,
    a: Tensor,
    a_scale: Tensor | None,
    a_zero: Tensor | None,
    a_sums: Tensor | None,
    groups: Tensor | None,
    given_scale: Tensor | None,
    weight: Sequence[Tensor],
    expected_m: int,
) -> list[Tensor]:
    extras = (a_scale, a_zero, a_sums, groups, given_scale)
    return _find(*_decode(key), a, extras).run(a, extras, weight, expected_m)


@_launch.register_fake
def _trace(key: str, a: Tensor, *others: Any) -> list[Tensor]:  # noqa: ANN401
    *extras, weight, _ = others
    kernel = _find(*_decode(key), a, extras)
    axes, _ = kernel.check(a, extras, weight)
    return kernel.allocate(a, axes)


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
    raise RuntimeError(_NO_DERIVATIVE)


_NO_DERIVATIVE = (
    "qgemm has a derivative only for plain products of 16-bit activations, "
    "with no experts and no gate"
)
_refuse_gradient.register_fake(
    lambda gradients, shape, dtype: gradients[0].new_empty(shape, dtype=dtype)
)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:  # noqa: ANN401
    key, *tensors, weight, ctx.expected_m = inputs
    a, *extras = tensors
    ctx.problem, ctx.options = _decode(key)
    ctx.types = [None if each is None else (each.shape, each.dtype) for each in tensors]
    ctx.dtype = a.dtype
    ctx.is_linear = bool(weight) and a.itemsize == 2 and "qgemm.silu_mul" not in ctx.problem
    ctx.is_linear &= len(output) == 1 and all(each is None for each in extras)
    ctx.save_for_backward(*weight)


def _backward(ctx: Any, gradients: Sequence[Tensor]) -> tuple[Any, ...]:  # noqa: ANN401
    """The product with the same packed weight, in the other direction."""
    weight = ctx.saved_tensors
    results: Sequence[Tensor | None]
    if ctx.is_linear:
        direction = "transposed=false" if "transposed" in ctx.options else "transposed"
        options = (
            *spell({"act_dtype": ctx.dtype, "out_dtype": ctx.dtype}),
            direction,
            "bias=false",
        )
        given = gradients[0].to(ctx.dtype)
        results = [
            *launch(ctx.problem, options, given, NO_EXTRAS, weight, ctx.expected_m),
            *NO_EXTRAS,
        ]
    else:
        results = [
            _refuse_gradient(list(gradients), *kind) if kind and kind[1].is_floating_point else None
            for kind in ctx.types
        ]
    return None, *results, [None] * len(weight), None


_launch.register_autograd(_backward, setup_context=_save)


class _Transformed(torch.autograd.Function):
    """The op for `torch.func` and forward-mode AD, whose tangents it would drop."""

    generate_vmap_rule = True
    _WEIGHT = 3 + len(EXTRAS)

    @staticmethod
    def forward(key: str, expected_m: int, *tensors: Any) -> tuple[Tensor, ...]:  # noqa: ANN401
        count = 1 + len(EXTRAS)
        return tuple(_launch(key, *tensors[:count], list(tensors[count:]), expected_m))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:  # noqa: ANN401
        key, expected_m, *tensors = inputs[: _Transformed._WEIGHT]
        weight = inputs[_Transformed._WEIGHT :]
        _save(ctx, (key, *tensors, weight, expected_m), output)
        ctx.save_for_forward(*weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:  # noqa: ANN401
        _, *results, weight, _ = _backward(ctx, gradients)
        return None, None, *results, *weight

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, ...]:  # noqa: ANN401
        if not ctx.is_linear:
            raise RuntimeError(_NO_DERIVATIVE)
        options = (*ctx.options, "bias=false")
        return tuple(launch(ctx.problem, options, tangents[2], NO_EXTRAS, ctx.saved_tensors))


def _is_plain(tensor: Tensor) -> bool:
    """Whether its memory is all that there is to it."""
    return (
        type(tensor) is Tensor
        and not torch._C._dispatch_keys(tensor).raw_repr() & ~_PLAIN_KEYS
        and not (tensor.requires_grad and torch.is_grad_enabled())
    )


def _needs_dispatcher(a: Tensor, extras: Extras, weight: Sequence[Tensor]) -> bool:
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._is_tracing()
        or torch.autograd.profiler._is_profiler_enabled
        or not _is_plain(a)
        or (weight and type(weight[0]) is not Tensor)
        or (extras is not NO_EXTRAS and not all(each is None or _is_plain(each) for each in extras))
    )


def launch(
    problem: str,
    options: Words,
    a: Tensor,
    extras: Extras,
    weight: Sequence[Tensor] = (),
    expected_m: int = 0,
) -> Sequence[Tensor]:
    """`problem` is IR, or a scheme with no product. `extras` are those of `EXTRAS`."""
    outputs: Sequence[Tensor]
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        outputs = _Transformed.apply(_encode(problem, options), expected_m, a, *extras, *weight)  # type: ignore[no-untyped-call]
    elif _needs_dispatcher(a, extras, weight):
        outputs = _launch(_encode(problem, options), a, *extras, list(weight), expected_m)
    else:
        # The dispatcher would cost more than all the rest.
        outputs = _find(problem, options, a, extras).run(a, extras, weight, expected_m)
    return outputs
