"""GEMMs on tensors."""

from collections.abc import Sequence
from typing import overload

import torch
from torch import Tensor

from qgemm._epilogue import Epilogue, Operands, append_epilogue
from qgemm._kernel import Workspace
from qgemm._ops import TO_FORWARD, TO_TRANSPOSED, get_autocast_dtype, launch
from qgemm._options import Grouping, Words, spell
from qgemm._quantizers import (
    Quantized,
    append_quantizer,
    collect,
    derive_quantizer,
    list_targets,
    run_quantizer,
)
from qgemm._texts import apply_options, describe_result
from qgemm._weight import Weight, list_tensors_for

_HALVES = (torch.bfloat16, torch.float16)
_SCALE_TYPES = (torch.float32, *_HALVES)


def _regroup(weight: Weight, grouping: Grouping | None) -> Words:
    """The option under which the same weight takes its rows so."""
    if grouping is None or grouping == weight._format._grouping:
        return ()
    if grouping not in ("masked", "contiguous", "ragged"):
        raise ValueError(f"grouping is {grouping!r}, but must be masked, contiguous or ragged")
    if weight._format._grouping is None:
        raise ValueError("there is a grouping, but the weight has no experts")
    return (grouping,)


def _quantize(x: Tensor, weight: Weight, groups: Tensor | None, masked: int) -> Quantized:
    quantizer = derive_quantizer(weight._format._problem, x.dtype, masked)
    return run_quantizer(quantizer, x, groups if masked else None)


def _name_inputs(a: Quantized, weight: Weight, masked: int) -> tuple[dict[str, Tensor], Words]:
    """Also returns the options under which the same weight takes such scales."""
    codes, scale, zero, sums = Quantized(*a)
    inputs = {"a": codes, "a_scale": scale}
    if zero is not None:
        inputs["a_zero"] = zero.reshape(()).expand(scale.shape) if zero.numel() == 1 else zero
    if sums is not None:
        inputs["a_sums"] = sums
    options: Words = ()
    if weight._format._act_scale_dtype not in (None, scale.dtype) and scale.dtype in _SCALE_TYPES:
        options = spell({"act_scale_dtype": scale.dtype})
    if weight._format._has_one_scale and scale.numel() != max(masked, 1):
        options = (*options, "act-granularity=token")
    return inputs, options


def bind(
    a: Tensor | Quantized,
    weight: Weight,
    options: Words,
    groups: Tensor | None,
    act_dtype: torch.dtype | None,
    masked: int,
) -> tuple[str, dict[str, Tensor], list[Tensor]]:
    """The GEMM that takes `a`, with its inputs and its weight. `masked` counts such experts."""
    tensors, form = weight._list_tensors(), weight._format
    if isinstance(a, Tensor):
        if act_dtype:
            a = a.to(act_dtype)
        if form._act_scale_dtype is not None:
            if a.dtype in _HALVES and TO_TRANSPOSED not in options:
                a = _quantize(a, weight, groups, masked)
        elif act_dtype and act_dtype != form.act_dtype:
            options = (*spell({"act_dtype": act_dtype}), *options)
            tensors = list_tensors_for(weight, act_dtype)
    if isinstance(a, Tensor):
        inputs = {"a": a}
    else:
        inputs, changes = _name_inputs(a, weight, masked)
        options += changes
    if groups is not None:
        inputs["groups"] = groups
    return apply_options(form._problem, options) if options else form._problem, inputs, tensors


def multiply(
    a: Tensor | Quantized,
    weight: Weight,
    options: Words = (),
    groups: Tensor | None = None,
    expected_m: int = 0,
    act_dtype: torch.dtype | None = None,
    out: Tensor | Quantized | None = None,
    epilogue: Epilogue | None = None,
    operands: Operands = (),
    quantize_for: Weight | None = None,
    grouping: Grouping | None = None,
    workspace: Workspace | None = None,
) -> Sequence[Tensor]:
    """Plain activations are taken as `act_dtype`, whichever type the weight was packed for."""
    options += _regroup(weight, grouping)
    masked = weight.shape[0] if (grouping or weight._format._grouping) == "masked" else 0
    gemm, inputs, tensors = bind(a, weight, options, groups, act_dtype, masked)
    is_linear = len(inputs) == 1 and not weight._format._is_gated
    problem = gemm
    if epilogue is not None:
        axes = inputs["a"].shape[:-1]
        problem, added = append_epilogue(
            problem, epilogue, operands, axes, masked, inputs["a"].device
        )
        inputs.update(added)
    if quantize_for is not None:
        dtype, width = describe_result(problem)
        problem = append_quantizer(problem, dtype, width, masked, quantize_for)
    reverse = ""
    if is_linear and problem == gemm:
        reverse = TO_FORWARD if TO_TRANSPOSED in options else TO_TRANSPOSED
    targets = () if out is None else list_targets(problem, out)
    return launch(problem, inputs, tensors, expected_m, reverse, targets, workspace)


@overload
def matmul(
    a: Tensor | Quantized,
    weight: Weight,
    *,
    epilogue: Epilogue | None = None,
    operands: Operands = (),
    out: Tensor | None = None,
    transposed: bool = False,
    groups: Tensor | None = None,
    grouping: Grouping | None = None,
    expected_m: int = 0,
    out_dtype: torch.dtype | None = None,
    workspace: Workspace | None = None,
) -> Tensor: ...


@overload
def matmul(
    a: Tensor | Quantized,
    weight: Weight,
    *,
    epilogue: Epilogue | None = None,
    operands: Operands = (),
    quantize_for: Weight | None,
    out: Tensor | Quantized | None = None,
    transposed: bool = False,
    groups: Tensor | None = None,
    grouping: Grouping | None = None,
    expected_m: int = 0,
    out_dtype: torch.dtype | None = None,
    workspace: Workspace | None = None,
) -> Tensor | Quantized: ...


def matmul(
    a: Tensor | Quantized,
    weight: Weight,
    *,
    epilogue: Epilogue | None = None,
    operands: Operands = (),
    quantize_for: Weight | None = None,
    out: Tensor | Quantized | None = None,
    transposed: bool = False,
    groups: Tensor | None = None,
    grouping: Grouping | None = None,
    expected_m: int = 0,
    out_dtype: torch.dtype | None = None,
    workspace: Workspace | None = None,
) -> Tensor | Quantized:
    """`a @ weight.T + bias`, and then the weight's gate if it has one; or `a @ weight`.

    For an 8-bit scheme, a 16-bit `a` is quantised first.

    `epilogue(y, *operands)` is elementwise PyTorch on that result. It is computed in F32 inside
    the GEMM, and rounded once to the type of `y`. With `quantize_for`, the result is quantised as
    that weight needs its input.

    With experts, `groups` has each one's live rows, or each row's expert if they are contiguous.
    Any stack takes any `grouping`; the default is masked, unless it was packed with another.
    `expected_m` is a typical count of live rows, and only chooses the kernel.
    """
    if weight._format._quantizes:
        raise ValueError("this weight's GEMM ends in a quantiser; call matmul_quantize")
    if not isinstance(operands, (tuple, list)):
        raise TypeError(f"operands is a {type(operands).__name__}, but must be a tuple")
    if operands and epilogue is None:
        raise ValueError("there are operands, but no epilogue")
    options: Words = ()
    if transposed or out_dtype is not None:
        options = spell({"transposed": transposed, "out_dtype": out_dtype})
    dtype = get_autocast_dtype(a) if isinstance(a, Tensor) else None
    results = multiply(
        a,
        weight,
        options,
        groups,
        expected_m,
        dtype,
        out,
        epilogue,
        operands,
        quantize_for,
        grouping,
        workspace,
    )
    return collect(results)


def matmul_quantize(
    a: Tensor | Quantized,
    weight: Weight,
    *,
    groups: Tensor | None = None,
    grouping: Grouping | None = None,
    expected_m: int = 0,
    out: Quantized | None = None,
) -> Quantized:
    """The GEMM, SwiGLU and quantiser of a weight with `ending="silu-mul-fp8"`, in one kernel."""
    if not weight._format._quantizes:
        raise ValueError("this weight's GEMM ends in no quantiser; call matmul")
    dtype = get_autocast_dtype(a) if isinstance(a, Tensor) else None
    codes, scale = multiply(a, weight, (), groups, expected_m, dtype, out, grouping=grouping)
    return Quantized(codes, scale)
