"""What the every-m and prefill suites show, taken over all their batches."""

from collections.abc import Sequence
from statistics import geometric_mean

from .errors import InputError
from .peers import BASELINE, OURS
from .report import FASTEST, find_speedups, group_by_scheme
from .results import Row
from .suites import EVERY_M, PREFILL_M, SERVED_LAYERS, cross

GOALS = (("every-m", EVERY_M, BASELINE), ("prefill", PREFILL_M, FASTEST))


def list_means(rows: Sequence[Row]) -> list[dict[str, str]]:
    """Rows of serving.csv, for each suite and scheme that has all its cases."""
    means = []
    for suite, batches, peer in GOALS:
        for scheme, timings in group_by_scheme(rows).items():
            cases, speedups = cross(scheme, SERVED_LAYERS, batches), find_speedups(timings, peer)
            if speedups.keys() >= set(cases):
                ours = geometric_mean(timings[case][OURS].us for case in cases)
                theirs = ours * geometric_mean(speedups[case] for case in cases)
                times = {"us": f"{ours:.2f}", "peer_us": f"{theirs:.2f}"}
                means.append({"case": f"{suite}/{scheme}", **times, "peer": peer})
    if not means:
        raise InputError("the rows have no whole every-m with a baseline, or prefill with a peer")
    return means
