"""The plot of every M, and the report's count of losses."""

from xml.etree import ElementTree

import pytest

from qgemm_suite import plots
from qgemm_suite.report import FASTEST, format_report, group_by_scheme
from qgemm_suite.results import Row, Timing
from qgemm_suite.suites import EVERY_M, SERVED_LAYERS, cross


def make_rows(peer, factor, batches=EVERY_M, scheme="w4a16", layers=SERVED_LAYERS[:1]):
    """Times are jagged, so that no point of a line can be dropped."""
    times = {m: factor * (m + m * m % 37) for m in batches}
    return [
        Row(case, peer, "1", "H100", Timing(*[times[case.m]] * 3, 0))
        for case in cross(scheme, layers, batches)
    ]


def test_the_whole_suite_gives_one_small_reproducible_plot(tmp_path):
    rows = [
        row
        for scheme in ("w4a16", "fp8-block")
        for peer, factor in (("qgemm", 1), ("qgemm-baseline", 1.1), ("humming-pdl", 0.9))
        for row in make_rows(peer, factor, scheme=scheme, layers=SERVED_LAYERS)
    ]
    plots.save_plots(rows, tmp_path)
    first = (tmp_path / "every-m.svg").read_bytes()
    # Every shape is a loss here, which takes the most bytes.
    assert len(first) < 160_000
    words = list(ElementTree.fromstring(first).itertext())
    assert words.count("2560 x 9728") == 2
    assert {"qgemm", "qgemm-baseline", FASTEST, plots.LOSS} <= set(words)
    plots.save_plots(rows, tmp_path)
    assert (tmp_path / "every-m.svg").read_bytes() == first


def test_a_few_shapes_of_the_suite_give_no_plot(tmp_path):
    plots.save_plots(make_rows("qgemm", 1, (128, 256)), tmp_path)
    assert not (tmp_path / "every-m.svg").exists()


def test_a_sparse_peer_is_points_and_only_its_wins_are_marked():
    rows = make_rows("qgemm", 1) + make_rows("cublas-bf16", 0.5)
    rows += make_rows("humming-pdl", 0.995, (64, 128, 504, 512)) + make_rows("gemlite", 0.9, [128])
    panel = plots.make_panels(1)[1][0]
    lines = plots.draw_layer(panel, group_by_scheme(rows)["w4a16"])
    marked = zip(*lines[FASTEST].get_data(), lines[FASTEST].get_markevery(), strict=True)
    assert {m: us for m, us, is_point in marked if is_point} == pytest.approx(
        {64: 0.995 * 90, 128: 0.9 * 158}
    )
    assert lines["qgemm"].get_marker() == "None"
    assert set(lines[plots.LOSS].get_xdata()) == {128}
    assert panel.get_ylim()[0] == 0

    assert (
        "1 of 4 shapes with a peer are under 0.99x of the fastest. "
        "The worst is at 0.900x: w4a16, M = 128, 6144 x 4096."
    ) in format_report(rows)
