"""Plots of results, as SVG."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .files import write_text
from .peers import BASELINE, OURS, is_ours
from .report import (
    FASTEST,
    PARITY,
    Timings,
    find_losses,
    find_speedups,
    find_times,
    group_by_scheme,
    list_names,
)
from .results import Row
from .suites import EVERY_M, SERVED_LAYERS, cross

# Text stays text, which keeps files small, and the same rows give the same bytes.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "qgemm", "font.size": 8, "text.parse_math": False}
MOST_COLUMNS = 4
EVERY_M_COLUMNS = 5
# Colours that the colour-blind can tell apart. The first is drawn on top.
EVERY_M_COLORS = {OURS: "#0072b2", FASTEST: "#e69f00", BASELINE: "#aaaaaa"}
LOSS = f"qgemm is under {PARITY}x of that peer"


def make_panels(count: int) -> tuple[Figure, list[Axes]]:
    rows = -(-count // MOST_COLUMNS)
    columns = -(-count // rows)
    figure = Figure((max(2.4 * columns, 5), 2.1 * rows + 0.9), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def label_panel(panel: Axes, title: str) -> None:
    panel.set(title=title, xlabel="M")
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_locator(LogLocator(base=2, numticks=6))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())


def split_by_size(timings: Timings) -> dict[str, Timings]:
    sizes: dict[str, Timings] = defaultdict(dict)
    for case in sorted(timings, key=lambda case: (case.layer, case.m)):
        sizes[case.size][case] = timings[case]
    return sizes


def plot_times(scheme: str, timings: Timings) -> Figure:
    sizes = split_by_size(timings)
    figure, panels = make_panels(len(sizes))
    lines = {}
    for panel, (size, layer) in zip(panels, sizes.items(), strict=True):
        for index, name in enumerate(list_names(timings)):
            points = {case.m: each[name] for case, each in layer.items() if name in each}
            if not points:
                continue
            color, rows = f"C{index % 10}", list(points)
            dashes = ("-" if is_ours(name) else "--") if index < 10 else ":"
            medians = [timing.us for timing in points.values()]
            (lines[name],) = panel.plot(rows, medians, f".{dashes}", color=color, linewidth=1)
            low = [timing.us_p20 for timing in points.values()]
            high = [timing.us_p80 for timing in points.values()]
            panel.fill_between(rows, low, high, color=color, alpha=0.25, linewidth=0)
        panel.set_yscale("log", base=2)
        label_panel(panel, size)
    figure.suptitle(f"{scheme}: microseconds, shaded from the 20th to the 80th percentile")
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=4)
    return figure


def plot_speedups(schemes: dict[str, Timings]) -> Figure:
    figure, panels = make_panels(len(schemes))
    for panel, (scheme, timings) in zip(panels, schemes.items(), strict=True):
        for layer in split_by_size(timings).values():
            speedups = find_speedups(layer, FASTEST)
            rows = [case.m for case in speedups]
            panel.plot(rows, list(speedups.values()), ".-", color="C0", linewidth=0.7)
        panel.axhline(1, color="gray", linewidth=0.7)
        label_panel(panel, scheme)
    figure.suptitle("qgemm's speed over the fastest peer's, with a line for each layer")
    return figure


def find_every_m(scheme: str, timings: Timings) -> list[Timings]:
    """The suite's layers that have most of its M, as other suites share a few."""
    layers = [
        {case: timings[case] for case in cross(scheme, [size], EVERY_M) if case in timings}
        for size in SERVED_LAYERS
    ]
    return [layer for layer in layers if 2 * len(layer) > len(EVERY_M)]


def draw_times(panel: Axes, times: dict[int, float], color: str) -> Line2D:
    """A line through neighbouring M, and a point for an M that has no neighbour."""
    values = [times.get(m, math.nan) for m in EVERY_M]
    step = EVERY_M.step
    alone = [m in times and m - step not in times and m + step not in times for m in EVERY_M]
    (line,) = panel.plot(EVERY_M, values, color=color, linewidth=1, clip_on=False)
    if any(alone):
        line.set(marker="o", markersize=3, markeredgewidth=0, markevery=alone)
    return line


def draw_layer(panel: Axes, layer: Timings) -> dict[str, Line2D]:
    """Returns what the legend should name."""
    lines, longest = {}, 0.0
    for index, (name, color) in enumerate(EVERY_M_COLORS.items()):
        if times := {case.m: us for case, us in find_times(layer, name).items()}:
            lines[name] = draw_times(panel, times, color)
            lines[name].set_zorder(10 - index)
            longest = max(longest, *times.values())
    if losses := find_losses(layer):
        # One broken line takes fewer bytes than a marker for each.
        rows = [case.m for case in losses for _ in range(3)]
        heights = [0, 0.07 * longest, math.nan] * len(losses)
        (lines[LOSS],) = panel.plot(rows, heights, color="#cc0000", linewidth=1.2, clip_on=False)
    panel.set_title(next(iter(layer)).size, fontsize="medium", pad=2)
    panel.set(xlim=(EVERY_M[0], EVERY_M[-1]), ylim=(0, 1.05 * longest or 1))
    panel.set_xticks([EVERY_M[0], 256, EVERY_M[-1]])
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    panel.tick_params(left=False, bottom=False, pad=0, labelsize="small")
    panel.spines[["top", "right"]].set_visible(False)
    return lines


def plot_every_m(schemes: dict[str, list[Timings]]) -> Figure:
    heights = [-(-len(layers) // EVERY_M_COLUMNS) for layers in schemes.values()]
    figure = Figure((9, 1.45 * sum(heights) + 0.3 * len(heights) + 0.3), layout="constrained")
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    lines: dict[str, Line2D] = {}
    for row, (scheme, layers) in enumerate(schemes.items()):
        part = figure.add_subfigure(grid[row])
        part.suptitle(f"{scheme}: microseconds against M, for each N x K", fontweight="bold")
        for place, layer in enumerate(layers):
            lines |= draw_layer(part.add_subplot(heights[row], EVERY_M_COLUMNS, place + 1), layer)
    names = [name for name in (*EVERY_M_COLORS, LOSS) if name in lines]
    handles = [lines[name] for name in names]
    if LOSS in lines:
        handles[-1] = Line2D([], [], color=lines[LOSS].get_color(), marker="|", linestyle="")
    figure.legend(handles, names, loc="outside lower center", ncols=4, frameon=False)
    return figure


def format_svg(figure: Figure) -> str:
    """Paths are rounded to a tenth of a point, and lines lose their indents."""
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})

    def shorten(path: re.Match[str]) -> str:
        rounded = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.1f}", path[0])
        return re.sub(r"\s*([MLQCz])\s*", r"\1", rounded)

    return re.sub(r"\n +<", "\n<", re.sub(r' d="M[^"]*"', shorten, drawing.getvalue()))


def save_plots(rows: Sequence[Row], folder: Path) -> None:
    """Writes SCHEME.svg for each scheme, speedups.svg if any has a peer, and every-m.svg."""
    schemes = group_by_scheme(rows)
    rivalled = {name: each for name, each in schemes.items() if find_speedups(each, FASTEST)}
    served = {name: found for name, each in schemes.items() if (found := find_every_m(name, each))}
    folder.mkdir(parents=True, exist_ok=True)
    with style.context(STYLE):
        figures = {name: plot_times(name, each) for name, each in schemes.items()}
        if rivalled:
            figures["speedups"] = plot_speedups(rivalled)
        if served:
            figures["every-m"] = plot_every_m(served)
        for name, figure in figures.items():
            stem = re.sub(r"[^\w+-]", "_", name)
            write_text(folder / f"{stem}.svg", format_svg(figure))
