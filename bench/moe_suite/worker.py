"""What each process does: it holds one contender's layers of one model, and times them."""

import gc
import math
import statistics
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from qgemm_suite import stopwatch
from qgemm_suite.kernel import Kernel

from .cases import Batch, Model
from .operands import Operands, Routing

OURS = "qgemm"

# From the tokens, their top-k ids and their weights, to the summed output.
Layer = Callable[[Tensor, Tensor, Tensor], Tensor]


class Contender(Protocol):
    def build(self) -> Layer:
        """Another layer, with its own copy of the weights."""

    def pad(self, x: Tensor) -> Tensor:
        """The tokens as its layers take them."""

    def enter(self, tokens: int) -> AbstractContextManager[object]:
        """Its layers are called inside this."""


@dataclass
class _State:
    operands: Operands
    contender: Contender
    layers: list[Layer] = field(default_factory=list)


_state: _State


def _open(name: str, operands: Operands) -> Contender:
    """Neither library is loaded into the other's process."""
    if name == OURS:
        from .qgemm_layer import QgemmLayers

        return QgemmLayers(operands)
    from .vllm_layer import VllmLayers

    return VllmLayers(operands, name)


def _compile(operands: Operands, contender: Contender) -> None:
    layer = contender.build()
    for batch in operands.model.batches:
        x, [routing] = operands.draw_batch(batch, 1)
        with contender.enter(batch.tokens):
            output = layer(contender.pad(x), routing.ids, routing.weights)
        if x.is_cpu:
            operands.check(x, routing, output)


def prepare(model: Model, name: str, has_gpu: bool) -> None:
    """Compiles for every batch, and then leaves the card's memory to the others."""
    global _state
    torch.set_grad_enabled(False)
    device = torch.device("cuda:0" if has_gpu else "cpu")
    if has_gpu:
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())
    operands = Operands(model, device)
    try:
        _state = _State(operands, _open(name, operands))
        _compile(operands, _state.contender)
    except Exception:
        # The report has room for one line, which seldom explains a library that does not load.
        traceback.print_exc()
        raise
    gc.collect()
    if has_gpu:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def _time(x: Tensor, turns: list[tuple[Layer, Routing]]) -> tuple[float, Tensor]:
    """The median microseconds of a layer, and what the last one wrote while it was timed."""
    kernel = Kernel((), lambda layer, routing: layer(x, routing.ids, routing.weights))
    # Whatever a first call sets up stays out of the graph.
    for turn in turns:
        kernel.launch(*turn)
    graph = stopwatch.Graph(kernel, turns)
    graph.replay()
    rounds = math.ceil(stopwatch.GRAPH_US / graph.replay())
    if rounds > 1:
        graph = stopwatch.Graph(kernel, turns * rounds)
        graph.replay()
    graph.output.fill_(math.nan)
    torch.cuda.synchronize()
    time.sleep(stopwatch.IDLE_SECONDS)
    times = [graph.replay() / (rounds * len(turns)) for _ in range(stopwatch.REPLAYS)]
    return statistics.median(times), graph.output


def measure(batch: Batch) -> float:
    """Nothing else may be using the card."""
    operands, contender, layers = _state.operands, _state.contender, _state.layers
    while len(layers) < operands.model.count_layers():
        layers.append(contender.build())
    x, routings = operands.draw_batch(batch, len(layers))
    with contender.enter(batch.tokens):
        us, output = _time(contender.pad(x), list(zip(layers, routings, strict=True)))
    operands.check(x, routings[-1], output)
    return us
