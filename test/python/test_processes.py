from contextlib import closing

import pytest

from qgemm_suite.cases import Case
from qgemm_suite.errors import LostError, RunError
from qgemm_suite.isolation import IsolatedProcess


@pytest.fixture
def process():
    with closing(IsolatedProcess()) as started:
        yield started


def test_an_exception_keeps_the_process(process):
    before = process.call("os:getpid")
    with pytest.raises(RunError, match="ValueError: invalid literal"):
        process.call("builtins:int", "x")
    assert process.call("os:getpid") == before


def test_a_crash_or_a_hang_costs_one_call(process):
    with pytest.raises(LostError, match="crashed with status 3"):
        process.call("os:_exit", 3)
    assert process.call("operator:add", 1, 2) == 3
    process.patience = 0.1
    with pytest.raises(LostError, match="hung"):
        process.call("time:sleep", 60)
    process.patience = 60
    assert process.call("operator:add", 1, 2) == 3


def test_the_worker_is_replaced_after_a_crash(worker):
    before = worker.list_standard_cases("fp8")
    worker.process.kill()
    with pytest.raises(LostError):
        worker.ask("list", scheme="fp8")
    assert worker.list_standard_cases("fp8") == before


def test_the_worker_plans_and_compiles_without_a_card(worker):
    pair = Case("silu-mul-nvfp4", 8, 64, 128, 2, (1, 8))
    worker.compile([(Case("w4a16-hqq", 8, 64, 128), "qgemm-invariant"), (pair, "qgemm-unfused")])
    with pytest.raises(RunError, match="only silu-mul-nvfp4 has an unfused form"):
        worker.compile([(Case("fp8", 8, 64, 128), "qgemm-unfused")])
    with pytest.raises(RunError, match="the card is not open"):
        worker.ask("time", peer="qgemm", **vars(pair))
