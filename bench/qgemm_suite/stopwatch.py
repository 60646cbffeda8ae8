"""Times a torch kernel step for step as lib/Harness/Stopwatch.cpp times ours."""

import math
import statistics
import time
from collections.abc import Sequence

import torch
from torch import Tensor

from .kernel import Kernel
from .operands import Operands

ROTATION_BYTES = 128 << 20
MOST_COPIES = 1024
MOST_COPIED_BYTES = 16 << 30
GRAPH_US = 1200
IDLE_SECONDS = 0.05
REPLAYS = 7


def count_turns(operands: Operands, rotated: Tensor) -> int:
    """With no product, only the input's live rows count."""
    live_bytes = rotated.nbytes
    if not operands.case.multiplies:
        live_bytes = sum(operands.counts) * rotated.shape[-1] * rotated.element_size()
    most = min(MOST_COPIES, 1 + MOST_COPIED_BYTES // rotated.nbytes)
    return int(min(math.ceil(ROTATION_BYTES / live_bytes), most))


class Graph:
    """Launches on the current stream, which cannot be the default one."""

    def __init__(self, kernel: Kernel, turns: Sequence[Sequence[object]]) -> None:
        self.graph = torch.cuda.CUDAGraph()
        self.events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self.stream = torch.cuda.current_stream()
        self.graph.capture_begin()
        # An output that is dropped at once leaves its buffer to the next launch.
        for turn in turns[:-1]:
            kernel.launch(*turn)
        self.output = kernel.launch(*turns[-1])
        self.graph.capture_end()

    def replay(self) -> float:
        start, end = self.events
        start.record(self.stream)
        self.graph.replay()
        end.record(self.stream)
        end.synchronize()
        return 1000 * float(start.elapsed_time(end))


def time_kernel(kernel: Kernel, operands: Operands) -> tuple[list[float], Tensor]:
    """Microseconds at the 50th, 20th and 80th percentiles, and what the timed launches wrote."""
    copies = count_turns(operands, kernel.rotated[0]) - 1
    turns = [kernel.rotated, *([each.clone() for each in kernel.rotated] for _ in range(copies))]
    graph = Graph(kernel, turns)
    # The first replay also uploads the graph.
    graph.replay()
    rounds = math.ceil(GRAPH_US / graph.replay())
    if rounds > 1:
        graph = Graph(kernel, turns * rounds)
        graph.replay()
    # Bytes of ones are NaN in every type of float.
    graph.output.view(torch.uint8).fill_(0xFF)
    torch.cuda.synchronize()

    time.sleep(IDLE_SECONDS)
    replays = [graph.replay() / (rounds * len(turns)) for _ in range(REPLAYS)]
    deciles = statistics.quantiles(replays, n=10, method="inclusive")
    return [deciles[4], deciles[1], deciles[7]], graph.output
