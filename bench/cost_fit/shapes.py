"""Rows, grouped by the shape that they compete for."""

import random
from collections.abc import Sequence
from itertools import compress

import numpy as np

from cost_fit.model import Floats, Mask
from cost_fit.sweeps import Row

HELD_OUT_SHARE = 0.2


class Shapes:
    """The rows must be in order of shape. Arrays have an entry for each row, or for each shape."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.times: Floats = np.array([row.us for row in rows])
        self._starts = [i for i, row in enumerate(rows) if i == 0 or row.shape != rows[i - 1].shape]
        self.shapes = [rows[start].shape for start in self._starts]
        self.sizes = np.diff([*self._starts, len(rows)])

    def select(self, wanted: Mask) -> "Shapes":
        return Shapes(list(compress(self.rows, wanted)))

    def sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts)

    def spread(self, values: Floats) -> Floats:
        """Gives each row its shape's value."""
        return np.repeat(values, self.sizes)

    def get_slowdowns(self, times: Floats) -> Floats:
        """Each time over the least of its shape."""
        return times / self.spread(np.minimum.reduceat(times, self._starts))

    def get_losses(self, estimates: Floats) -> Floats:
        """How much longer each shape's pick takes than its best. A tie counts as its slowest."""
        picked = np.where(self.get_slowdowns(estimates) == 1, self.get_slowdowns(self.times), 1)
        return np.maximum.reduceat(picked, self._starts) - 1

    def hold_out(self, seed: int) -> Mask:
        count = len(self.shapes)
        held = np.zeros(count, dtype=bool)
        held[random.Random(seed).sample(range(count), int(HELD_OUT_SHARE * count))] = True
        return held
