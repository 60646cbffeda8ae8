"""What a fit gained, as text."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from cost_fit.model import Floats, Mask
from cost_fit.shapes import Shapes
from cost_fit.sweeps import Shape

LISTED = 8


class Losses(NamedTuple):
    """Of each shape's pick."""

    before: Floats
    after: Floats


def get_label(shape: Shape) -> str:
    return f"{shape.scheme} {shape.arch}".strip()


def summarize(shapes: Shapes, losses: Losses, wanted: Mask) -> str:
    labels = np.array([get_label(shape) for shape in shapes.shapes])
    groups = {label: wanted & (labels == label) for label in np.unique(labels[wanted])}
    lines = [
        [label, group.sum(), *(f(each[group]) for f in (np.mean, np.max) for each in losses)]
        for label, group in {**groups, "all": wanted}.items()
    ]
    headers = ["scheme", "shapes", "mean before", "after", "worst before", "after"]
    return str(tabulate(lines, headers, floatfmt=".1%"))


def list_worst(shapes: Shapes, losses: Losses) -> str:
    lines = []
    for index in np.argsort(-losses.after, kind="stable")[:LISTED]:
        shape = shapes.shapes[index]
        sizes = shape.m, shape.n, shape.k, shape.groups
        lines.append([get_label(shape), *sizes, losses.before[index], losses.after[index]])
    return str(tabulate(lines, ["scheme", "M", "N", "K", "E", "before", "after"], floatfmt=".1%"))


def list_moves(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    names = sorted(before, key=lambda name: -abs(math.log(after[name] / before[name])))
    lines = [[name, before[name], after[name]] for name in names[:LISTED]]
    return str(tabulate(lines, ["constant", "before", "after"]))


def describe_errors(shapes: Shapes, before: Floats, after: Floats) -> str:
    old, new = (np.median(np.abs(estimates / shapes.times - 1)) for estimates in (before, after))
    return f"The median error of an estimate goes from {old:.1%} to {new:.1%}."
