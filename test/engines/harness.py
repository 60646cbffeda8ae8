"""What the tests of both engines need, besides checkpoints."""

import contextlib
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from unittest import mock

import pytest
import tomllib
import torch
from stored import FORMATS, compute_logits, measure_error, write_model

import qgemm_engines

IDS = torch.tensor([3, 17, 60, 5])
GOLDEN = Path(os.environ.get("QGEMM_GOLDEN_DIR", "")) / "models"
needs_golden = pytest.mark.skipif(not GOLDEN.is_dir(), reason="QGEMM_GOLDEN_DIR has no models")


def read_entry_points(group):
    """As the installed package would have them."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    declared = project["entry-points"].get(group, {})
    return [metadata.EntryPoint(name, value, group) for name, value in declared.items()]


@contextlib.contextmanager
def record_log(engine):
    """The plug-in's lines."""
    lines, logger = [], qgemm_engines.get_logger(engine)
    logger.setLevel("INFO")
    with mock.patch.object(logger, "handle", lambda record: lines.append(record.getMessage())):
        yield lines


def attend(query, key, value, head, scale, sinks=None):
    """Causal attention over one whole sequence, in place of an engine's kernels and cache."""
    q, k = (each.reshape(len(each), -1, head).transpose(0, 1).float() for each in (query, key))
    v = value.reshape(len(value), len(k), -1).transpose(0, 1).float()
    k, v = (each.repeat_interleave(len(q) // len(k), 0) for each in (k, v))
    scores = scale * q @ k.mT
    scores = scores + torch.full_like(scores, -torch.inf).triu(1)
    total = scores.logsumexp(-1, keepdim=True)
    if sinks is not None:
        total = total.logaddexp(sinks.float()[:, None, None])
    return ((scores - total).exp() @ v).transpose(0, 1).flatten(1).to(query.dtype)


def link_golden(name, folder):
    """Without the answers, which a loader would take for weights. Returns their file."""
    for file in (GOLDEN / name).iterdir():
        if file.name != "io.safetensors":
            (folder / file.name).symlink_to(file)
    return GOLDEN / name / "io.safetensors"


def check_two_ranks(script, folder, cases):
    """Each case is a family, a format and an engine's options. `script` calls `serve_as_rank`."""
    values = [write_model(folder / str(i), *case[:2]) for i, case in enumerate(cases)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, script, folder]
    ranks = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [rank.wait(900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for index, case in enumerate(cases):
        expected = compute_logits(folder / str(index), values[index], IDS)
        error = measure_error(torch.load(folder / f"{index}.pt"), expected)
        assert error < 3 * FORMATS[case[1]].bound, f"{case} has an error of {error}"


def serve_as_rank(load, cases):
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    # The engines' sharded embeddings would have Inductor compile for the CPU.
    torch.compiler.set_stance("force_eager")
    for index, (*_, options) in enumerate(cases):
        logits = load(folder / str(index), rank, folder / "store", **options).compute_logits(IDS)
        if rank == 0:
            torch.save(logits, folder / f"{index}.pt")
