"""The compiler's estimators, in a process that holds the rows. See Estimate.cpp."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cost_fit.sweeps import Row
from qgemm_suite.errors import InputError, RunError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Model:
    def __init__(self, tool: Path, rows: Sequence[Row]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([tool.absolute()], stdin=pipe, stdout=pipe, stderr=pipe)
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

        fields = [{**r.shape._asdict(), "schedule": r.schedule, "place": r.place} for r in rows]
        self._send(json.dumps(fields).encode() + b"\n")
        line = self._output.readline()
        if not line:
            raise self._get_failure()
        answer = json.loads(line)
        self.constants: list[str] = answer["constants"]
        # These have an entry for each row.
        self.estimators = np.array(answer["estimators"])
        self.spill_risks: Floats = np.array(answer["risks"], dtype=float)

    def estimate(self, values: Mapping[str, float], wanted: Mask | None = None) -> Floats:
        """The microseconds of the `wanted` rows, or of all, without the risk of spills."""
        if wanted is None:
            wanted = np.ones(len(self.estimators), dtype=bool)
        constants = np.array([values[name] for name in self.constants], dtype=float)
        self._send(constants.tobytes() + wanted.tobytes())
        size = int(np.count_nonzero(wanted)) * constants.itemsize
        answer = self._output.read(size)
        if len(answer) != size:
            raise self._get_failure()
        return np.frombuffer(answer)

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()

    def _send(self, request: bytes) -> None:
        # The missing answer will tell.
        with suppress(BrokenPipeError):
            self._input.write(request)
            self._input.flush()

    def _get_failure(self) -> Exception:
        message = self._process.communicate()[1].decode(errors="replace").strip()
        if self._process.returncode == 2:
            return InputError(message)
        return RunError(f"the estimator ended with status {self._process.returncode}: {message}")
