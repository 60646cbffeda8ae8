"""Plots of results, as SVG."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from .files import write_text
from .peers import is_ours
from .report import FASTEST, Timings, find_speedups, group_by_scheme, list_names
from .results import Row

# Text stays text, which keeps files small, and the same rows give the same bytes.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "qgemm", "font.size": 8, "text.parse_math": False}
MOST_COLUMNS = 4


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


def save_plots(rows: Sequence[Row], folder: Path) -> None:
    """Writes SCHEME.svg for each scheme, and speedups.svg if any has a peer."""
    schemes = group_by_scheme(rows)
    rivalled = {name: each for name, each in schemes.items() if find_speedups(each, FASTEST)}
    folder.mkdir(parents=True, exist_ok=True)
    with style.context(STYLE):
        figures = {name: plot_times(name, each) for name, each in schemes.items()}
        if rivalled:
            figures["speedups"] = plot_speedups(rivalled)
        for name, figure in figures.items():
            stem = re.sub(r"[^\w+-]", "_", name)
            drawing = io.StringIO()
            figure.savefig(drawing, format="svg", metadata={"Date": None})
            write_text(folder / f"{stem}.svg", drawing.getvalue())
