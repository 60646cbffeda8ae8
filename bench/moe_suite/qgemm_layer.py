"""qgemm's layer, through the package's public functions."""

import copy
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor

import qgemm

from .operands import Operands, Weight, repeat


def _pack(operands: Operands, weight: Weight) -> qgemm.PackedWeight:
    scheme, experts = operands.model.scheme, operands.model.experts
    layouts: dict[str, Any] = {"fp8-block": "plain", "w4a16": "compressed-tensors"}
    return qgemm.pack_weight(
        scheme,
        repeat(weight.codes.cpu(), experts),
        repeat(weight.scale.cpu(), experts),
        bias=None if weight.bias is None else repeat(weight.bias.cpu(), experts),
        layout=layouts.get(scheme, "pairs"),
    ).to(operands.device)


class QgemmLayers:
    def __init__(self, operands: Operands) -> None:
        self.model = operands.model
        self.weights = _pack(operands, operands.gate_up), _pack(operands, operands.down)

    def build(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        gate_up, down = copy.deepcopy(self.weights)
        return functools.partial(
            qgemm.moe,
            gate_up=gate_up,
            down=down,
            activation="swiglu-openai" if self.model.is_gpt_oss else "swiglu",
            limit=self.model.limit,
            order="interleaved" if self.model.is_gpt_oss else "gate-up",
        )

    def pad(self, x: Tensor) -> Tensor:
        return x

    def enter(self, tokens: int) -> AbstractContextManager[object]:
        return nullcontext()
