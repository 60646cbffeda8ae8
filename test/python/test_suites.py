from collections import Counter

import pytest

from qgemm_suite.cases import Case
from qgemm_suite.peers import PEERS
from qgemm_suite.suites import SCHEMES, Choice, list_cases


@pytest.fixture
def choose(worker):
    return lambda suite, **flags: list_cases(Choice(suite, **flags), worker.list_standard_cases)


def sizes(cases):
    return {(case.n, case.k) for case in cases}


def test_the_scored_schemes_have_208_shapes(choose):
    counts = Counter(case.scheme for case in choose("peers", schemes=["scored"]))
    assert counts.total() == 208
    assert (counts["fp8-block"], counts["w8a16-fp8"], counts["silu-mul-fp8"]) == (42, 12, 6)


@pytest.mark.parametrize(
    ("suite", "count"),
    [
        ("w4a8", 144),
        ("formats", 200),
        ("deepseek", 83),
        ("fp8-weight", 14),
        ("hqq", 12),
        ("moe-quant", 24),
    ],
)
def test_the_worker_takes_every_shape(choose, worker, suite, count):
    cases = choose(suite)
    assert len(cases) == count
    assert all("a" in worker.describe(case)["inputs"] for case in cases)


def test_tensor_parallelism_divides_one_axis(choose):
    cases = choose("w4a8", models=["Qwen2.5-7B-Instruct"], tp_sizes=[2])
    assert sizes(cases) == {(2304, 3584), (18944, 3584), (3584, 1792), (3584, 9472)}
    assert {(576, 7168), (4608, 7168), (7168, 256)} <= sizes(choose("deepseek", tp_sizes=[8]))


def test_sizes_replace_the_suites_own(choose):
    assert choose("deepseek", m=[3], n=[256], k=[512]) == [Case("fp8-block", 3, 256, 512)]
    assert sizes(choose("w4a8", k=[128])) == {(6144, 128), (28672, 128), (4096, 128)}
    assert sizes(choose("moe-quant", k=[512])) == {(256, 512)}


def test_masks_do_not_depend_on_the_room_for_them(choose):
    (mask,) = {case.live_rows for case in choose("moe-quant", k=[2048])}
    assert len(set(mask)) == 6
    assert 1 <= min(mask) <= max(mask) <= 4095
    assert max(choose("moe-quant", m=[10])[0].live_rows) <= 10


def test_peers_name_only_schemes_that_a_suite_has():
    timed = {scheme for schemes in SCHEMES.values() for scheme in schemes}
    assert {scheme for peer in PEERS for scheme in peer.schemes} <= timed
