"""A whole mixture-of-experts layer in one call."""

from typing import Literal

import torch
from torch import Tensor

from qgemm._kernel import Workspace
from qgemm._ops import launch
from qgemm._options import spell
from qgemm._problem import Problem
from qgemm._quantizers import narrow
from qgemm._texts import constant, specialize
from qgemm._weight import Weight, check_weight

Activation = Literal["swiglu", "swiglu-openai", "swiglu-step", "situ", "geglu", "relu2"]

_HALVES = (torch.bfloat16, torch.float16)
_FLOATS = (torch.float32, *_HALVES)


def _adapt(
    name: str,
    text: str,
    dtype: torch.dtype,
    out_dtype: torch.dtype,
    is_static: bool,
    batch_invariant: bool,
) -> Problem:
    """That GEMM as this call needs it. None of these options changes its packed bytes."""
    operands = Problem.parse(text).get_operands()
    scale = operands.get("a_scale")
    if "b_scale" not in operands and operands["a"].dtype != dtype:
        raise TypeError(f"x is {dtype}, but {name} is not quantised and is {operands['b'].dtype}")
    if is_static and scale is None:
        raise ValueError(f"{name} takes 16-bit activations, and so no static scale")
    if not is_static and scale is not None and scale.block_rows == scale.block_columns == 0:
        raise ValueError(f"{name} is packed for one scale of its activations; give static_scales")
    options = {
        "act_dtype": dtype if scale is None else None,
        "out_dtype": out_dtype,
        "act_granularity": "tensor" if is_static else None,
        "batch_invariant": batch_invariant,
    }
    return Problem.parse(text, *spell(options))


@constant
def _create(
    gate_up: str,
    down: str,
    top_k: int,
    dtype: torch.dtype,
    out_dtype: torch.dtype,
    is_static: tuple[bool, bool],
    batch_invariant: bool,
    options: tuple[tuple[str, object], ...],
) -> tuple[str, tuple[str, ...]]:
    """Also returns the names of its inputs, in order."""
    problem = Problem.create_moe(
        _adapt("gate_up", gate_up, dtype, dtype, is_static[0], batch_invariant),
        _adapt("down", down, dtype, out_dtype, is_static[1], batch_invariant),
        top_k,
        spell(dict(options)),
    )
    return problem.text, tuple(name for name in problem.signature[0] if name not in problem.weight)


def _check(
    name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...], shape: torch.Size | None = None
) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}, but must be a tensor")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} is {tensor.dtype}, but must be {' or '.join(map(str, dtypes))}")
    if shape is not None and tensor.shape != shape:
        raise ValueError(f"{name} has shape {list(tensor.shape)}, but must have {list(shape)}")


def _fix(number: float | None) -> float | None:
    return None if number is None else specialize(number)


def moe(
    x: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    gate_up: Weight,
    down: Weight,
    activation: Activation = "swiglu",
    expert_map: Tensor | None = None,
    out: Tensor | None = None,
    *,
    limit: float | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    order: Literal["gate-up", "up-gate", "interleaved"] = "gate-up",
    weight_on: Literal["output", "input"] = "output",
    routed_scale: float = 1.0,
    shared: Tensor | None = None,
    unsummed: bool = False,
    static_scales: tuple[Tensor | None, Tensor | None] = (None, None),
    batch_invariant: bool = False,
    out_dtype: torch.dtype | None = None,
    workspace: Workspace | None = None,
) -> Tensor:
    """`sum(weights[t, j] * down[e](activation(gate_up[e](x[t]))))` over j, where e is `ids[t, j]`.

    `x` is [..., H], `ids` and `weights` are [..., k], `gate_up` is [E, 2 I, H] and `down` is
    [E, H, I]. Activations are quantised as the weights' schemes need.

    An id of -1 adds nothing, nor does one that `expert_map` takes to -1. Any other that is out of
    range makes its token NaN. The result is `routed_scale * sum + shared`, rounded once; or if
    `unsummed`, the sum's terms as [..., k, H]. docs/moe.md has the activations.
    """
    check_weight("gate_up", gate_up)
    check_weight("down", down)
    x = narrow(x) if isinstance(x, Tensor) else x
    _check("x", x, _HALVES)
    if x.ndim == 0 or x.shape[-1] != gate_up.shape[-1]:
        raise ValueError(f"x has shape {list(x.shape)}, but must end in {gate_up.shape[-1]}")
    _check("ids", ids, (torch.int32, torch.int64))
    if ids.ndim != x.ndim or ids.shape[:-1] != x.shape[:-1]:
        raise ValueError(
            f"ids has shape {list(ids.shape)}, but must have a row for each of {list(x.shape[:-1])}"
        )
    if weight_on not in ("output", "input"):
        raise ValueError(f"weight_on is {weight_on!r}, but must be 'output' or 'input'")
    if not isinstance(static_scales, (tuple, list)) or len(static_scales) != 2:
        raise TypeError("static_scales must be a pair, for the inputs of gate_up and of down")

    tensors = [x, ids]
    if weights is not None:
        _check("weights", weights, _FLOATS, ids.shape)
        tensors.append(weights)
    if expert_map is not None:
        _check("expert_map", expert_map, (torch.int32,))
        if expert_map.ndim != 1:
            raise ValueError(f"expert_map has shape {list(expert_map.shape)}, but must be a vector")
        tensors.append(expert_map)
    if shared is not None:
        _check("shared", shared, (x.dtype,), x.shape)
        tensors.append(shared)
    for scale in static_scales:
        if scale is not None:
            _check("a static scale", scale, (torch.float32,))
            if scale.numel() != 1:
                raise ValueError(f"a static scale has {scale.numel()} values, but must have one")
            tensors.append(scale)

    options = (
        ("activation", activation),
        ("limit", _fix(limit)),
        ("alpha", _fix(alpha)),
        ("beta", _fix(beta)),
        ("order", None if order == "gate-up" else order),
        ("weight_on", "none" if weights is None else weight_on),
        ("router_weight_dtype", None if weights is None else weights.dtype),
        ("id_dtype", ids.dtype),
        ("expert_map", None if expert_map is None else specialize(len(expert_map))),
        ("routed_scale", _fix(routed_scale)),
        ("shared", shared is not None),
        ("unsummed", bool(unsummed)),
    )
    problem, names = _create(
        gate_up._format._problem,
        down._format._problem,
        specialize(ids.shape[-1]),
        x.dtype,
        out_dtype or x.dtype,
        (static_scales[0] is not None, static_scales[1] is not None),
        bool(batch_invariant),
        options,
    )
    inputs = dict(zip(names, tensors, strict=True))
    packed = gate_up._list_tensors() + down._list_tensors()
    # With one slot, the library's result has no axis for it.
    has_lone_slot = unsummed and ids.shape[-1] == 1
    if has_lone_slot and out is not None:
        _check("out", out, _FLOATS, torch.Size((*ids.shape, x.shape[-1])))
    targets = () if out is None else (out.squeeze(-2) if has_lone_slot else out,)
    [result] = launch(problem, inputs, packed, targets=targets, workspace=workspace)
    if out is not None:
        return out
    return result.unsqueeze(-2) if has_lone_slot else result
