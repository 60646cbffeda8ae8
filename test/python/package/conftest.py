"""Tests of checkpoints and of the Python package. ctest says where the build is."""

import os
import subprocess
from pathlib import Path

import pytest
import torch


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
