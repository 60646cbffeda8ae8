"""`torch.ops.qgemm.launch`, through which torch.compile and autograd see every kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from qgemm._kernel import NO_EXTRAS, Extras, Kernel, find_kernel
from qgemm._options import spell


def _find(problem: str, options: str, a: Tensor, groups: Tensor | None) -> Kernel:
    """A scheme's name stands for the problem that fits the tensors."""
    if problem.startswith("func"):
        return find_kernel(problem, options)
    if a.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(f"the input is {a.dtype}, but must be torch.bfloat16 or torch.float16")
    if a.ndim == 0 or a.shape[-1] == 0:
        raise ValueError(f"the input has shape {list(a.shape)}, and so no columns")
    sizes = {"act_dtype": a.dtype, "experts": None if groups is None else int(groups.numel())}
    return find_kernel(problem, " ".join([options, *spell(sizes)]), int(a.shape[-1]))


@torch.library.custom_op("qgemm::launch", mutates_args=())
def _launch(
    problem: str,
    options: str,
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
    return _find(problem, options, a, groups).run(a, extras, weight, expected_m)


@_launch.register_fake
def _trace(problem: str, options: str, a: Tensor, *others: Any) -> list[Tensor]:  # noqa: ANN401
    *extras, weight, _ = others
    kernel = _find(problem, options, a, extras[3])
    axes, _ = kernel.check(a, extras, weight)
    return kernel.allocate(a, axes)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:  # noqa: ANN401
    ctx.problem, ctx.options, a, _, _, _, groups, _, weight, ctx.expected_m = inputs
    ctx.dtype = a.dtype
    ctx.save_for_backward(groups, *weight)


def _backward(ctx: Any, gradients: Sequence[Tensor]) -> tuple[Any, ...]:  # noqa: ANN401
    """The product with the same packed weight, in the other direction."""
    groups, *weight = ctx.saved_tensors
    if not weight or ctx.dtype.itemsize != 2 or "qgemm.silu_mul" in ctx.problem:
        raise RuntimeError("qgemm has a backward only for plain products of 16-bit activations")
    if groups is not None:
        raise RuntimeError("a grouped product has no backward, since its dead rows are undefined")
    options = spell({"transposed": "transposed" not in ctx.options.split(), "out_dtype": ctx.dtype})
    (gradient,) = launch(
        ctx.problem,
        " ".join([*options, "bias=false"]),
        gradients[0].to(ctx.dtype),
        NO_EXTRAS,
        weight,
        ctx.expected_m,
    )
    return None, None, gradient, *NO_EXTRAS, [None] * len(weight), None


_launch.register_autograd(_backward, setup_context=_save)


def launch(
    problem: str,
    options: str,
    a: Tensor,
    extras: Extras,
    weight: Sequence[Tensor] = (),
    expected_m: int = 0,
) -> list[Tensor]:
    """`problem` is IR, or a scheme with no product. `extras` are those of `EXTRAS`."""
    # The dispatcher costs more than all the rest, so it is used only where it is needed.
    if (
        torch.compiler.is_compiling()
        or type(a) is not Tensor
        or a.is_meta
        or (a.requires_grad and torch.is_grad_enabled())
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    ):
        outputs: list[Tensor] = _launch(problem, options, a, *extras, weight, expected_m)
        return outputs
    return _find(problem, options, a, extras[3]).run(a, extras, weight, expected_m)
