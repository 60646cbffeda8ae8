import os
from contextlib import closing
from pathlib import Path

import pytest

from qgemm_suite.worker import Worker


@pytest.fixture(scope="session")
def tool():
    default = Path(__file__).parents[2] / "build/bin/qgemm-bench"
    return Path(os.environ.get("QGEMM_BENCH", default))


@pytest.fixture
def worker(tool):
    with closing(Worker(tool)) as opened:
        yield opened
