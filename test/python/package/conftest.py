"""Tests of checkpoints and of the Python package. ctest says where the build is."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
import writers as w
from safetensors.torch import load_file
from support import BOUND, error_of


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def own_compiler_cache(monkeypatch, tmp_path_factory):
    """Inductor reuses loops that it wrote for another CPU's vectors, and they skip elements."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))


@pytest.fixture(scope="session")
def tool():
    """Runs one of the tools, and returns how it ended."""
    folder = Path(os.environ["QGEMM_LIBRARY"]).parent.parent / "bin"

    def run(name, *arguments):
        command = [folder / name, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    return run


@pytest.fixture
def run(tool, tmp_path):
    """The output and the report of a layer, with `a` as its input."""

    def run(folder, a, *flags, name=w.NAME):
        inputs, output = tmp_path / "a.safetensors", tmp_path / "out.safetensors"
        w.save_tensors(inputs, {"a": a})
        ended = tool(
            *("qgemm-run", "--checkpoint", folder, "--layer", name, "--inputs", inputs),
            *("--output", output, "--out-dtype=f32", "--json", *flags),
        )
        assert ended.returncode == 0, ended.stderr
        return load_file(output)["out"].clone(), json.loads(ended.stdout)

    return run


@pytest.fixture
def expect(run):
    def expect(folder, weight, *flags, name=w.NAME, bias=0):
        a = torch.randn(3, weight.shape[1]).bfloat16()
        out, _ = run(folder, a, "--weight-only", *flags, name=name)
        assert error_of(out, a.double() @ weight.T + bias) < BOUND

    return expect


@pytest.fixture
def refusal(tool):
    def refusal(folder, *flags, name=w.NAME):
        ended = tool("qgemm-run", "--checkpoint", folder, "--layer", name, "-m", 1, *flags)
        assert ended.returncode == 2, ended.stderr
        return ended.stderr

    return refusal
