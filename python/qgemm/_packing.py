"""Making a `PackedWeight` from floats, or from another library's tensors."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._format import WeightFormat
from qgemm._matrix import drop_ones
from qgemm._options import SchemeOptions, spell
from qgemm._problem import Operand, Problem
from qgemm._repack import Tensors, repack
from qgemm._values import quantize
from qgemm._weight import PackedWeight

Layout = Literal[
    "plain",
    "gptq",
    "gptq-v2",
    "awq",
    "compressed-tensors",
    "pairs",
    "hqq",
    "tinygemm",
    "marlin",
    "qserve",
    "channels-last",
]
# Those whose factors are [N, groups].
_CHANNELS_FIRST = ("plain", "pairs", "compressed-tensors")


def _find_sizes(layout: Layout, rows: int, columns: int, bits: int) -> tuple[int, int]:
    """N and K, from the shape of the codes' tensor."""
    sizes = {
        "plain": (rows, columns),
        "channels-last": (columns * 8 // bits, rows),
        "pairs": (rows, columns * 8 // bits),
        "gptq": (columns, rows * 32 // bits),
        "gptq-v2": (columns, rows * 32 // bits),
        "awq": (columns * 32 // bits, rows),
        "compressed-tensors": (rows, columns * 32 // bits),
        "hqq": (columns, rows * 2),
        "tinygemm": (rows, columns * 2),
        "marlin": (columns // 4, rows * 16),
        "qserve": (rows, columns * 2),
    }
    if layout not in sizes:
        raise ValueError(f"layout {layout!r} is not one of {', '.join(sizes)}")
    return sizes[layout]


@functools.cache
def _get_default(scheme: str) -> Problem:
    """It shows a scheme's types."""
    problem = Problem.create(scheme, 128, 128, ())
    if not problem.weight:
        raise ValueError(f"scheme '{scheme}' has no weight")
    return problem


def _create_problem(
    scheme: str, shape: tuple[int, ...], bias: Tensor | None, options: Mapping[str, object]
) -> Problem:
    if len(shape) not in (2, 3):
        raise ValueError(f"the weight has shape {list(shape)}, but must be [N, K] or [E, N, K]")
    if bias is not None and bias.shape != shape[:-1]:
        raise ValueError(f"the bias has shape {list(bias.shape)}, but must have {list(shape[:-1])}")
    implied = {
        "experts": shape[0] if len(shape) == 3 else None,
        "bias_dtype": None if bias is None else bias.dtype,
    }
    return Problem.create(scheme, shape[-2], shape[-1], spell({**options, **implied}))


def check_supported(
    scheme: str,
    shape: Sequence[int],
    device: torch.device | str,
    **options: Unpack[SchemeOptions],
) -> None:
    """Raises a `ValueError` that says why, unless such a weight runs there. It compiles nothing."""
    WeightFormat(_create_problem(scheme, tuple(shape), None, options)).check_supported(device)


def _pack(
    problem: Problem, stored: Tensors, layout: str, bias: Tensor | None, copy: bool
) -> PackedWeight:
    packed = repack(problem, stored, layout, copy)
    if bias is not None:
        packed["bias"] = packed["b"].new_zeros(problem.weight["bias"].bytes)
        packed["bias"].view(bias.dtype).copy_(bias.detach().flatten())
    return PackedWeight(problem, packed)


def quantize_weight(
    values: Tensor,
    scheme: str,
    *,
    bias: Tensor | None = None,
    **options: Unpack[SchemeOptions],
) -> PackedWeight:
    """Rounds [N, K] or [E, N, K] floats to nearest, and packs them on their own device.

    Activations and outputs of 16 bits have the type of `values` by default, if that is float16.
    """
    if not values.is_floating_point() or values.itemsize == 1:
        raise TypeError(f"the weight is {values.dtype}; pack_weight takes codes")
    default = _get_default(scheme)
    if values.dtype == torch.float16 and "b_scale" in default.weight:
        if default.get_operands()["a"].bits == 16:
            options.setdefault("act_dtype", values.dtype)
        else:
            options.setdefault("out_dtype", values.dtype)
    problem = _create_problem(scheme, values.shape, bias, options)
    if values.is_meta:
        return PackedWeight(problem, device="meta")
    if not values.isfinite().all():
        raise ValueError("the weight has a NaN or an infinity")
    stack = values.detach().reshape(-1, *values.shape[-2:])
    planes = [quantize(problem.plain_weight, plane) for plane in stack]
    stored = {name: torch.stack([plane[name] for plane in planes]) for name in planes[0]}
    return _pack(problem, stored, "plain", bias, copy=False)


def _check_packed(operand: Operand, tensor: Tensor, layout: Layout) -> None:
    """Codes or zeros, which may share a byte or a word."""
    if tensor.dtype not in (operand.dtype, torch.int8, torch.uint8, torch.int32):
        raise TypeError(f"{operand.name} is {tensor.dtype}, but must be packed in integers")
    if operand.name == "b":
        if layout == "hqq" and tensor.dtype != operand.dtype:
            # Its kernel takes the codes of an int8 tensor as signed.
            raise TypeError(f"b is {tensor.dtype}, but must be {operand.dtype}")
        size = -(-operand.rows * operand.columns * operand.bits // 8)
        if tensor.nbytes != size:
            raise ValueError(f"b has {tensor.nbytes} bytes, but must have {size}")
        return
    shape = [operand.rows, operand.columns]
    axis = int(layout == "pairs")
    shape[axis] = -(-shape[axis] * operand.bits // (8 * tensor.itemsize))
    _check_shape(operand, tensor, shape if layout in _CHANNELS_FIRST else shape[::-1])


def _check_shape(operand: Operand, tensor: Tensor, shape: list[int]) -> None:
    if drop_ones(tensor.shape) != drop_ones(shape):
        raise ValueError(f"{operand.name} has shape {list(tensor.shape)}, but must have {shape}")


def _check_source(operand: Operand, stack: Tensor, layout: Layout) -> None:
    """The library sees only bytes, and would take a tensor of another type, shape or range."""
    tensor = stack[0]
    is_integer = not operand.dtype.is_floating_point
    if layout != "plain" and (operand.name == "b" or (operand.name == "b_zero" and is_integer)):
        _check_packed(operand, tensor, layout)
        return
    # QServe keeps unsigned scales in int8.
    is_alias = layout == "qserve" and is_integer and tensor.dtype in (torch.int8, torch.uint8)
    if tensor.dtype != operand.dtype and not (is_alias and operand.bits == 8):
        raise TypeError(f"{operand.name} is {tensor.dtype}, but must be {operand.dtype}")
    shape = [operand.rows, operand.columns]
    if layout not in _CHANNELS_FIRST:
        shape.reverse()
    if layout == "tinygemm":
        shape.append(2)
    _check_shape(operand, tensor, shape)
    if operand.bits < 8:
        lowest = -(2 ** (operand.bits - 1)) if operand.dtype.is_signed else 0
        highest = lowest + 2**operand.bits - 1
        if stack.min() < lowest or stack.max() > highest:
            raise ValueError(f"{operand.name} must be from {lowest} to {highest}")


def pack_weight(
    scheme: str,
    codes: Tensor,
    scale: Tensor | None = None,
    *,
    zero: Tensor | None = None,
    offset: Tensor | None = None,
    outer_scale: Tensor | None = None,
    group_index: Tensor | None = None,
    bias: Tensor | None = None,
    layout: Layout = "plain",
    copy: bool = True,
    **options: Unpack[SchemeOptions],
) -> PackedWeight:
    """Packs a weight that is quantised already, on the device of its codes.

    The tensors lie as `layout` says. If `codes` has a first axis of experts, so have the others.
    With `copy=False`, the weight shares `codes` if kernels read them as they lie, as with FP8.
    """
    if codes.ndim not in (2, 3):
        raise ValueError(f"the codes have shape {list(codes.shape)}, but must have 2 or 3 axes")
    given = {
        "b": codes,
        "b_scale": scale,
        "b_zero": zero,
        "b_offset": offset,
        "b_outer_scale": outer_scale,
        "b_group_index": group_index,
    }
    tensors = {name: tensor for name, tensor in given.items() if tensor is not None}
    default = _get_default(scheme).plain_weight
    has_exponents = scale is not None and scale.dtype == torch.float8_e8m0fnu
    if scale is not None and has_exponents:
        tensors["b_scale"] = scale.view(torch.uint8)
    # An integer scale leaves the choice of a type to the outer one.
    floats = outer_scale if "b_scale" in default and default["b_scale"].type == "u8" else scale
    if floats is not None and floats.itemsize > 1:
        options.setdefault("scale_dtype", floats.dtype)
    sizes = _find_sizes(layout, codes.shape[-2], codes.shape[-1], default["b"].bits)
    shape = (*codes.shape[:-2], *sizes)
    problem = _create_problem(
        scheme, shape, bias, {**options, "act_order": group_index is not None}
    )
    for name in tensors.keys() ^ problem.plain_weight.keys():
        need = "takes no" if name in tensors else "needs"
        raise ValueError(f"scheme '{scheme}' with these options {need} {name.removeprefix('b_')}")
    if has_exponents and (wanted := problem.plain_weight["b_scale"]).type != "e8m0":
        raise TypeError(f"b_scale is torch.float8_e8m0fnu, but must be {wanted.dtype}")

    experts = problem.weight["b"].planes
    for name, tensor in tensors.items():
        if codes.ndim == 3 and tensor.shape[:1] != (experts,):
            raise ValueError(
                f"{name} has shape {list(tensor.shape)}, but there are {experts} experts"
            )
    stored = {
        name: each.detach()[() if codes.ndim == 3 else None] for name, each in tensors.items()
    }
    for name, stack in stored.items():
        _check_source(problem.plain_weight[name], stack, layout)
    return _pack(problem, stored, layout, bias, copy)
