"""Runs suites with the real worker, except for the requests that need a card."""

import csv
import re
import threading
from xml.etree import ElementTree

import pytest

from qgemm_suite import batches, cli, run
from qgemm_suite.errors import LostError, RunError, UnavailableError
from qgemm_suite.peers import Peer
from qgemm_suite.results import Timing
from qgemm_suite.worker import Worker

SMALL = ["fp8-weight", "-m", "1", "128", "-n", "64", "-k", "128", "--jobs", "0"]


class Card:
    """Ours takes M microseconds, cuBLAS three times that, and any peer twice."""

    def __init__(self):
        self.opened = {"card": "H100", "version": "1+a", "cublas": "13"}
        self.failures = {}
        self.timed = []

    def time(self, case, name, factor):
        self.timed.append((name, case.m))
        if failure := self.failures.get((name, case.m)):
            raise failure
        us = factor * case.m
        return Timing(us, 0.5 * us, 1.5 * us, 0.001)

    def call(self, function, adapter, case=None, *_):
        return self.time(case, adapter, 2) if function == run.TIME_PEER else None

    def time_native(self, case, name):
        return vars(self.time(case, name, 3 if name == "cublas-bf16" else 1)) | {"note": ""}


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(Worker, "open", lambda _: card.opened)
    monkeypatch.setattr(Worker, "compile", lambda *_: None)
    monkeypatch.setattr(Worker, "save", lambda *_: None)
    monkeypatch.setattr(Worker, "time", lambda _, case, name: card.time_native(case, name))
    monkeypatch.setattr(Peer, "find_version", lambda peer: None if peer.package == "vllm" else "2")
    monkeypatch.setattr(run.IsolatedProcess, "call", lambda _, *request: card.call(*request))
    return card


@pytest.fixture
def suite(tool, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        try:
            status = cli.main(tool, arguments)
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return invoke


def read(path):
    with path.open(newline="") as file:
        return {(row["peer"], row["m"]): row for row in csv.DictReader(file)}


def test_a_run_gives_rows_a_table_and_plots(card, suite, tmp_path):
    status, out, err = suite(*SMALL, "--variants", "no-pdl")
    assert status == 0
    rows = read(tmp_path / "fp8-weight.csv")
    ours = rows["qgemm", "128"]
    times = [ours[key] for key in ("us_p20", "us", "us_p80", "cublas_bf16_us")]
    assert times == ["64.00", "128.00", "192.00", "384.00"]
    assert {("qgemm-no-pdl", "1"), ("humming-pdl", "1")} < rows.keys()
    assert "128.00 (64.00 to 192.00)" in out
    assert re.search(r"the fastest peer +\| 2.00x +\| 2.00x +\| +\| 2.00x +\| 2 ", out)
    assert "marlin-vllm is left out: needs torch and vllm installed" in err
    plot = ElementTree.parse(tmp_path / "fp8-weight-plots/w8a16-fp8-f16.svg")
    assert "humming-pdl" in list(plot.getroot().itertext())

    assert suite("report", "fp8-weight.csv", "--plots", "again")[:2] == (0, out)
    speedups = [tmp_path / folder / "speedups.svg" for folder in ("again", "fp8-weight-plots")]
    assert speedups[0].read_bytes() == speedups[1].read_bytes()


def test_an_interrupted_run_resumes(card, suite, tmp_path):
    card.failures["qgemm", 128] = KeyboardInterrupt()
    assert suite(*SMALL, "--peers", "none")[0] == 130
    assert [path.name for path in tmp_path.iterdir()] == ["fp8-weight.csv"]
    card.failures, card.timed = {}, []
    assert suite(*SMALL, "--peers", "humming-pdl", "--no-plots")[0] == 0
    assert [name for name, m in card.timed if m == 1] == ["humming:multiply"]
    assert len(read(tmp_path / "fp8-weight.csv")) == 6


@pytest.mark.parametrize("change", [{"card": "H200"}, {"version": "1+b"}, {"cublas": "14"}])
def test_rows_of_another_origin_are_never_mixed(card, suite, tmp_path, change):
    suite(*SMALL, "--no-plots")
    before = (tmp_path / "fp8-weight.csv").read_text()
    card.opened |= change
    status, _, err = suite(*SMALL)
    assert status == 2
    assert "--fresh" in err
    assert (tmp_path / "fp8-weight.csv").read_text() == before
    assert suite(*SMALL, "--fresh", "--no-plots")[0] == 0
    assert (tmp_path / "fp8-weight.csv").read_text() != before


def test_peers_that_fail_do_not_end_the_run(card, suite, tmp_path):
    card.failures["humming:multiply", 1] = LostError("crashed")
    card.failures["pytorch:dequantize", 1] = UnavailableError("broken")
    status, _, err = suite(*SMALL, "--no-plots")
    assert status == 0
    assert "humming-pdl is left out on w8a16-fp8-f16, M = 1, 64 x 128: crashed" in err
    assert "dequantize-matmul is left out: broken" in err
    assert ("pytorch:dequantize", 128) not in card.timed
    assert [m for name, m in read(tmp_path / "fp8-weight.csv") if name == "humming-pdl"] == ["128"]


def test_a_failure_of_ours_fails_the_run_at_its_end(card, suite, tmp_path):
    card.failures["qgemm", 1] = RunError("check failed")
    status, _, err = suite(*SMALL, "--no-plots")
    assert status == 1
    assert "error: qgemm is left out" in err
    assert [m for name, m in read(tmp_path / "fp8-weight.csv") if name == "qgemm"] == ["128"]


def test_text_stays_text(card, suite, tmp_path):
    card.opened["card"] = '=1,"a"'
    suite(*SMALL, "--no-plots")
    assert read(tmp_path / "fp8-weight.csv")["qgemm", "1"]["card"] == '\'=1,"a"'
    assert suite(*SMALL, "--no-plots")[0] == 0


def test_there_is_no_run_without_a_gpu(suite, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    status, _, err = suite("hqq")
    assert status == 1
    assert err.startswith("error: no GPU")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("w4a8 --models gpt", "no model 'gpt'"),
        ("w4a8 --tp-sizes 5", "does not divide 6144"),
        ("hqq --models all", "only the w4a8 and formats"),
        ("hqq --tp-sizes 2", "only the w4a8, formats and deepseek"),
        ("hqq -m 0", "at least 1"),
        ("hqq -m 1e3", "not a whole number"),
        ("hqq -n 99999999", "N is 99999999"),
        ("hqq --schemes fp9", "'fp9' is not supported"),
        ("peers --schemes fp9", "'fp9' is not supported"),
        ("hqq --peers marlin", "no peer 'marlin'"),
        ("moe-quant -n 4", "takes no -n"),
        ("hqq -o absent/out.csv", "cannot write"),
        ("hqq -o notes.txt", "--fresh"),
        ("hqq --plots notes.txt/here", "not a writable folder"),
        ("report absent.csv", "cannot read"),
        ("report short.csv", "short.csv:2"),
    ],
)
def test_bad_input_is_refused_before_the_card_is_opened(suite, tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("mine\n")
    (tmp_path / "short.csv").write_text("scheme,peer,version,m,n,k,groups,us\nfp8,qgemm,1,4\n")
    status, _, err = suite(*arguments.split())
    assert status == 2
    assert cause in err


def test_a_baseline_is_timed_by_its_own_tool(card, suite, tmp_path, monkeypatch):
    other = tmp_path / "old-bench"

    def time(worker, case, name):
        return vars(card.time(case, name, 1.5 if worker.tool == other else 1)) | {"note": ""}

    monkeypatch.setattr(Worker, "time", time)
    monkeypatch.setattr(batches, "SERVED_LAYERS", [(64, 128)])
    monkeypatch.setattr(batches, "GOALS", [("every-m", (1, 128), "qgemm-baseline")])
    assert suite(*SMALL, "--peers", "none", "--no-plots")[0] == 0
    report = ["report", "fp8-weight.csv", "--no-plots", "--serving", "serving.csv"]
    assert suite(*report)[0] == 2
    card.timed = []
    assert suite(*SMALL, "--peers", "none", "--no-plots", "--baseline", "old-bench")[0] == 0
    assert card.timed == [("qgemm", 1), ("qgemm", 128)]
    assert suite(*report)[0] == 0
    row = "every-m/w8a16-fp8-f16,11.31,16.97,qgemm-baseline"
    assert (tmp_path / "serving.csv").read_text().splitlines()[1:] == [row]


def test_two_builds_prepare_at_once_but_never_during_a_timing(card, suite, monkeypatch):
    both = threading.Barrier(2, timeout=30)

    def prepare(_, case):
        both.wait()
        card.timed.append(("prepared", case.m))
        raise RunError("the timing is still tried")

    monkeypatch.setattr(Worker, "prepare", prepare)
    assert suite(*SMALL, "--peers", "none", "--no-plots", "--baseline", "old-bench")[0] == 0
    steps = ["prepared", "prepared", "cublas-bf16", "qgemm", "qgemm"]
    assert card.timed == [(step, m) for m in (1, 128) for step in steps]


@pytest.mark.parametrize(("factor", "is_named"), [(1.02, False), (1.25, True)])
def test_an_m_that_is_slower_than_a_larger_is_named(card, suite, monkeypatch, factor, is_named):
    def time(_, case, name):
        return vars(card.time(case, name, 128 * factor if case.m == 1 else 1)) | {"note": ""}

    monkeypatch.setattr(Worker, "time", time)
    out = suite(*SMALL, "--peers", "none", "--no-plots")[1]
    assert ("The worst takes 1.25 times as long: w8a16-fp8-f16, M = 1," in out) == is_named
    assert ("1 of 2 shapes" in out) == is_named
