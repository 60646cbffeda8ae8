"""An MoE layer's routed experts, whose two stacks live in its parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

import qgemm
from qgemm_engines.resident import Resident

# What the names of each stack's parameters begin with, in both engines.
PREFIXES = ("w13_", "w2_")


def run_experts(
    layer: torch.nn.Module,
    stacks: Sequence[Resident],
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    options: Mapping[str, Any],
) -> Tensor:
    """`options` are those of `qgemm.moe`."""
    (gate_up, first), (down, second) = (each.bind(each.list_tensors(layer)) for each in stacks)
    return qgemm.moe(x, ids, weights, gate_up, down, static_scales=(first, second), **options)


def make_token(
    layer: torch.nn.Module, stacks: Sequence[Resident], top_k: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """One to warm up with, and its ids."""
    like = stacks[0].list_tensors(layer)[0].data
    x = like.new_zeros(1, stacks[0].format.shape[-1], dtype=dtype)
    return x, like.new_zeros(1, top_k, dtype=torch.int32)
