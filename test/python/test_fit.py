"""The cost model's fit, on times that the model makes from other constants."""

import csv
import io
import re
import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest

import fit
from cost_fit.model import Model
from cost_fit.shapes import Shapes
from cost_fit.solver import expect_losses
from cost_fit.sweeps import Row, Shape, read_file, read_sweeps
from cost_fit.table import read_table, write_table

TABLE = fit.ROOT / "lib/Schedule/CostConstants.def"
SHAPES = "".join(
    f"{m} {n} {k}\n"
    for m in (8, 48, 200, 1024)
    for n, k in ((512, 4096), (4096, 1024), (7168, 4096))
)
HEADER = "scheme,m,n,k,groups,rank,schedule,us,rel_err,note\n"


def write_sweep(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def estimator(tool):
    return tool.with_name("qgemm-estimate")


@pytest.fixture(scope="module")
def listings(tool):
    """Each architecture's rows, all with the same time."""

    def list_rows(arch):
        flags = ["--sweep=16", "--varied=1", "--untimed", "--scheme=w4a16,w8a8", f"--arch={arch}"]
        text = subprocess.check_output([tool, *flags, "-"], input=SHAPES, text=True)
        return [{**row, "us": "1"} for row in csv.DictReader(io.StringIO(text))]

    return {arch: list_rows(arch) for arch in ("sm_90a", "sm_80")}


@pytest.fixture
def table(tmp_path):
    return shutil.copy(TABLE, tmp_path / TABLE.name)


@pytest.fixture
def run(estimator, table):
    return lambda *words: fit.main([f"--tool={estimator}", f"--table={table}", *map(str, words)])


def estimate(estimator, rows, values):
    with closing(Model(estimator, rows)) as model:
        return model.estimate(values)


@pytest.mark.parametrize(("arch", "fitted"), [("sm_90a", "specialized"), ("sm_80", "skewed")])
def test_another_cards_times_are_fitted(arch, fitted, listings, estimator, table, run, tmp_path):
    random = np.random.default_rng(0)
    before = read_table(table)
    truth = {name: value * random.lognormal(0, 0.3) for name, value in before.items()}
    rows = list(read_file(write_sweep(tmp_path / "list.csv", listings[arch])))
    times = estimate(estimator, rows, truth)
    # Timings are noisy, and a few are far off.
    noisy = times * random.lognormal(0, 0.005, len(rows))
    noisy[::50] *= 3
    sweep = [{**row, "us": us} for row, us in zip(listings[arch], noisy, strict=True)]

    assert run(write_sweep(tmp_path / "sweep.csv", sweep)) == 0

    after = read_table(table)
    shapes = Shapes([row._replace(us=us) for row, us in zip(rows, times, strict=True)])
    old, new = (estimate(estimator, rows, values) for values in (before, after))
    assert np.median(abs(old / times - 1)) > 0.04
    assert np.median(abs(new / times - 1)) < 0.02
    assert shapes.get_losses(new).mean() < min(0.01, shapes.get_losses(old).mean() / 2)
    moved = {name for name in before if after[name] != before[name]}
    assert {name.split(".")[0] for name in moved} == {fitted}
    assert f"{fitted}.unpackInt3To4Instructions" in moved
    assert f"{fitted}.unpackInt2Instructions" not in moved


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
def test_the_tables_values_rank_as_the_compiler_does(arch, listings, estimator, tmp_path):
    rows = list(read_file(write_sweep(tmp_path / "list.csv", listings[arch])))
    with closing(Model(estimator, rows)) as model:
        times = model.spill_risks * model.estimate(read_table(TABLE))
    follows = [row["rank"] != "1" for row in listings[arch][1:]]
    assert np.diff(times)[follows].min() >= 0


def test_a_dry_run_only_reports(listings, table, run, tmp_path, capsys):
    old_columns = [
        {key: row[key] for key in HEADER.strip().split(",")} for row in listings["sm_90a"]
    ]
    rows = [row for row in old_columns if row["rank"] in ("1", "2")]
    assert run("--dry-run", write_sweep(tmp_path / "sweep.csv", rows)) == 0
    assert table.read_bytes() == TABLE.read_bytes()
    report = capsys.readouterr().out
    assert report.startswith("48 timings of 24 shapes")
    assert re.findall(r"^all +(\d+)", report, re.MULTILINE) == ["4", "24"]


def test_only_sound_timings_are_read(tmp_path):
    path = tmp_path / "sweep.csv"
    path.write_text(
        f"{HEADER}fp8,1,2,3,1,1,twice,2,0,\nfp8,1,2,3,1,2,refused,,,why\n"
        'fp8,1,2,3,1,3,spilled,5,0,"0 bytes stack frame, 40 bytes spill stores"\n'
        f"{HEADER}fp8,1,2,3,1,4,serialised,7,0,(C7510)\nfp8,1,2,3,1,1,twice,4,0,\n"
        "silu-mul,1,2,4,1,,,9,0,\n"
    )
    assert {row.schedule: row.us for row in read_sweeps([path])} == {"twice": 3, "serialised": 7}


def test_a_loss_is_the_picks_time_over_the_best():
    timings = [(1, 10), (1, 12), (2, 30), (2, 20), (3, 4), (3, 6)]
    shapes = Shapes([Row(Shape("fp8", m, 8, 8, 1, "", 0, 0), "", us, "") for m, us in timings])
    assert shapes.get_losses(np.array([2, 1, 9, 8, 5, 5])) == pytest.approx([0.2, 0, 0.5])


def test_an_expected_loss_is_shared_between_close_estimates():
    timings = [(1, 10), (1, 30), (2, 10), (2, 10.6)]
    shapes = Shapes([Row(Shape("fp8", m, 8, 8, 1, "", 0, 0), "", us, "") for m, us in timings])
    expected = expect_losses(shapes, np.array([2.0, 1, 5, 5]))
    assert expected == pytest.approx([0.1, 0.03])


def test_only_a_changed_value_is_rewritten(tmp_path):
    path = tmp_path / "table.def"
    text = "// SKEWED(a, 1)\nBOTH(a, 1.50, {})\nSKEWED(b, {}) // Why.\nHELD(int, c, 4)\n"
    path.write_text(text.format("1.50", "7"))
    write_table(path, read_table(path) | {"skewed.a": 0.123456, "skewed.b": 12345678})
    assert path.read_text() == text.format("0.1235", "1.235e7")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"us": "fast"}, "us is 'fast'"),
        ({"us": "0"}, "us is '0'"),
        ({"us": "nan"}, "us is 'nan'"),
        ({"m": "-1"}, "m is '-1'"),
        ({"capability": "90", "sms": ""}, "sms is ''"),
        ({"capability": "80", "sms": "108"}, "cannot run sm_90a"),
        ({"scheme": "fp9"}, "'fp9' is not supported"),
        ({"scheme": "f16", "groups": "2"}, "E is 2"),
        ({"arch": "sm_1"}, "the architecture is 'sm_1'"),
        ({"arch": "sm_80"}, "exactly the knobs of sm_80"),
        ({"schedule": "stages = 4"}, "exactly the knobs of sm_90a"),
        ({"schedule": "stages ="}, "cannot read the schedule"),
        ({"scheme": "fp8-block"}, "the schedule is illegal"),
    ],
)
def test_a_bad_row_is_named(change, cause, listings, table, run, tmp_path, capsys):
    good = listings["sm_90a"][0]
    assert run(write_sweep(tmp_path / "sweep.csv", [good, good | change])) == 2
    assert re.search(f"sweep.csv:3: .*{cause}", capsys.readouterr().err)
    assert table.read_bytes() == TABLE.read_bytes()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "no column 'scheme'"),
        (b"\x80", "is not text"),
        (HEADER.encode(), "no GEMM that was timed"),
        (HEADER.encode() + b"fp8,1,2", "sweep.csv:2: there are 3 fields"),
        (HEADER.encode() + b'fp8,1,2,3,1,1,"tile', "sweep.csv:2: unexpected end"),
    ],
)
def test_a_bad_file_is_refused(contents, cause, run, tmp_path, capsys):
    path = tmp_path / "sweep.csv"
    if contents is not None:
        path.write_bytes(contents)
    assert run(path) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("SKEWED(extraCycles, 1)", "skewed.extraCycles; build it again"),
        ("SKEWED(extraCycles, 0)", "must be a positive number"),
        ("BOTH(extraCycles, 1)", "wrong number of values"),
    ],
)
def test_a_bad_table_is_refused(entry, cause, listings, table, run, tmp_path, capsys):
    table.write_text(f"{TABLE.read_text()}{entry}\n")
    assert run(write_sweep(tmp_path / "sweep.csv", listings["sm_80"])) == 2
    assert cause in capsys.readouterr().err
