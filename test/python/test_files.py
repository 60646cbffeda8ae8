"""What qgemm-suite reads, and what it replaces."""

import resource
import signal
from pathlib import Path

import pytest

from qgemm_suite.errors import InputError
from qgemm_suite.plots import save_plots
from qgemm_suite.results import Results, read_rows

PUBLISHED = Path(__file__).parents[2] / "bench/results/h100.csv"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_may_begin_with_a_byte_order_mark(tmp_path, encoding):
    (tmp_path / "saved.csv").write_text(PUBLISHED.read_text(), encoding=encoding)
    assert read_rows(tmp_path / "saved.csv") == read_rows(PUBLISHED)


def test_results_never_replace_a_file_behind_a_descriptor(tmp_path):
    with (tmp_path / "log").open("a") as log, pytest.raises(InputError, match="regular file"):
        Results(Path(f"/dev/fd/{log.fileno()}"), fresh=True)


def test_resuming_never_drops_a_column(tmp_path):
    (tmp_path / "noted.csv").write_text(PUBLISHED.read_text().replace("\n", ",note\n"))
    with pytest.raises(InputError, match="lose its column 'note'"):
        Results(tmp_path / "noted.csv", fresh=False)


def test_results_keep_their_permissions(tmp_path):
    path = tmp_path / "private.csv"
    path.touch(mode=0o600)
    Results(path, fresh=True).add(read_rows(PUBLISHED)[:1])
    assert len(read_rows(path)) == 1 and path.stat().st_mode & 0o777 == 0o600


def test_a_plot_that_cannot_be_finished_leaves_the_old_one(tmp_path):
    rows = read_rows(PUBLISHED)[:1]
    save_plots(rows, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save_plots(rows, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert before and before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_late_yardstick_reaches_the_rows_of_its_case(tmp_path):
    rows = sorted(read_rows(PUBLISHED), key=lambda row: row.peer == "cublas-bf16")
    Results(tmp_path / "once.csv", fresh=True).add(rows)
    Results(tmp_path / "twice.csv", fresh=True).add(rows[:100])
    Results(tmp_path / "twice.csv", fresh=False).add(rows[100:])
    assert (tmp_path / "twice.csv").read_text() == (tmp_path / "once.csv").read_text()
