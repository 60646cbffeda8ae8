"""Two ranks over gloo. Run as a script, this file is one of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from host import Model
from stored import FORMATS, compute_logits, measure_error, write_model

IDS = torch.tensor([3, 17, 60, 5])
# A model's family and format, and whether its experts are dealt out whole.
CASES = [
    ("llama", "w4a16", False),
    ("qwen3", "awq", False),
    ("qwen3_moe", "gptq", False),
    ("qwen3_moe", "fp8-block", False),
    ("qwen3_moe", "w4a16-zeros", True),
    ("qwen3_moe", "fp8-block", True),
]


def serve(folder, rank):
    for index, (*_, is_expert_parallel) in enumerate(CASES):
        options = {"tensor_parallel_size": 2, "enable_expert_parallel": is_expert_parallel}
        model = Model(folder / str(index), rank, folder / "store", **options)
        logits = model.compute_logits(IDS)
        if rank == 0:
            (folder / f"{index}.json").write_text(json.dumps(logits.tolist()))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    values = [write_model(folder / str(i), *case[:2]) for i, case in enumerate(CASES)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, folder]
    ranks = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [rank.wait(900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder, values


@pytest.mark.parametrize("case", CASES, ids=str)
def test_two_ranks(case, results):
    (folder, values), index = results, CASES.index(case)
    logits = torch.tensor(json.loads((folder / f"{index}.json").read_text()))
    expected = compute_logits(folder / str(index), values[index], IDS)
    assert measure_error(logits, expected) < 3 * FORMATS[case[1]].bound


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
