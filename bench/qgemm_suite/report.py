"""Tables of results, in Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from tabulate import tabulate

from .cases import Case
from .peers import OURS, YARDSTICK, is_ours
from .results import Row, Timing

REGIMES = ("M up to 64", "M from 65 to 256", "M above 256")
FASTEST = "the fastest peer"
NOISE = 1.03
# A speed over a peer's that is not yet a loss.
PARITY = 0.99

Timings = dict[Case, dict[str, Timing]]


def group_by_scheme(rows: Sequence[Row]) -> dict[str, Timings]:
    """Other versions of a peer get their version after its name."""
    first_versions: dict[str, str] = {}
    schemes: dict[str, Timings] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        is_first = first_versions.setdefault(row.peer, row.version) == row.version
        name = row.peer if is_first else f"{row.peer} {row.version}"
        schemes[row.case.scheme][row.case].setdefault(name, row.timing)
    return schemes


def list_names(timings: Timings) -> list[str]:
    """Ours come first, and cuBLAS last."""
    names = dict.fromkeys(name for each in timings.values() for name in each)
    return sorted(names, key=lambda name: (name != OURS, not is_ours(name), not is_rival(name)))


def is_rival(name: str) -> bool:
    """The yardstick multiplies other operands."""
    return not is_ours(name) and not name.startswith(YARDSTICK)


def find_times(timings: Timings, name: str) -> dict[Case, float]:
    """`name` may be FASTEST."""
    times = {}
    for case, each in timings.items():
        if names := list(filter(is_rival, each) if name == FASTEST else each.keys() & {name}):
            times[case] = min(each[other].us for other in names)
    return times


def find_speedups(timings: Timings, name: str) -> dict[Case, float]:
    """Its time over ours, on each case that both have."""
    ours = find_times(timings, OURS)
    return {case: us / ours[case] for case, us in find_times(timings, name).items() if case in ours}


def find_losses(timings: Timings) -> dict[Case, float]:
    speedups = find_speedups(timings, FASTEST)
    return {case: speedup for case, speedup in speedups.items() if speedup < PARITY}


def format_table(lines: Iterable[Sequence[object]], headers: Sequence[str]) -> str:
    return str(tabulate(lines, headers, "github", disable_numparse=True))


def format_timing(timing: Timing | None) -> str:
    if not timing:
        return ""
    # Recorded times have no spread.
    spread = f" ({timing.us_p20:.2f} to {timing.us_p80:.2f})" * (timing.us_p20 != timing.us_p80)
    return f"{timing.us:.2f}{spread}"


def format_times(timings: Timings) -> str:
    names = list_names(timings)
    lines = (
        [case.size, case.m, *(format_timing(each.get(name)) for name in names)]
        for case, each in timings.items()
    )
    return format_table(lines, ["N x K", "M", *names])


def summarize_speedups(speedups: dict[Case, float]) -> list[str]:
    regimes: list[list[float]] = [[] for _ in REGIMES]
    for case, speedup in speedups.items():
        regimes[(case.m > 64) + (case.m > 256)].append(speedup)
    means = [f"{geometric_mean(each):.2f}x" if each else "" for each in regimes]
    return [*means, f"{min(speedups.values()):.2f}x", str(len(speedups))]


def find_inversions(timings: Timings) -> dict[Case, float]:
    """Our time over the least of a larger M, where that is more than noise."""
    least: dict[object, float] = {}
    inversions = {}
    for case in sorted(timings, key=lambda case: -case.m):
        if OURS in timings[case] and not case.live_rows:
            us = timings[case][OURS].us
            least[case.layer] = min(us, least.get(case.layer, us))
            if us > NOISE * least[case.layer]:
                inversions[case] = us / least[case.layer]
    return inversions


def format_report(rows: Sequence[Row]) -> str:
    schemes = group_by_scheme(rows)
    parts = [
        f"## {scheme}\n\nMicroseconds: median (20th to 80th percentile).\n\n{format_times(timings)}"
        for scheme, timings in schemes.items()
    ]
    summary = [
        [scheme, name, *summarize_speedups(speedups)]
        for scheme, timings in schemes.items()
        for name in [FASTEST, *list_names(timings)]
        if name != OURS and (speedups := find_speedups(timings, name))
    ]
    if summary:
        table = format_table(summary, ["Scheme", "Against", *REGIMES, "Worst", "Shapes"])
        parts.append(f"## Summary\n\nThe other's time over qgemm's, as geometric means.\n\n{table}")
    for timings in schemes.values():
        if speedups := find_speedups(timings, FASTEST):
            worst = min(speedups, key=speedups.__getitem__)
            parts.append(
                f"{len(find_losses(timings))} of {len(speedups)} shapes with a peer are under "
                f"{PARITY}x of the fastest. The worst is at {speedups[worst]:.3f}x: {worst}."
            )
        if inversions := find_inversions(timings):
            worst = max(inversions, key=inversions.__getitem__)
            parts.append(
                f"{len(inversions)} of {len(timings)} shapes take {NOISE - 1:.0%} longer than a "
                f"larger M. The worst takes {inversions[worst]:.2f} times as long: {worst}."
            )
    return "\n\n".join(parts)
