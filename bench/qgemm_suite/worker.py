"""Talks to `qgemm-bench --worker`, which checks and times our kernels and cuBLAS.

bench/Worker.h lists the requests.
"""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .cases import Case
from .errors import InputError, LostError, RunError

Answer = dict[str, Any]


class Worker:
    def __init__(self, tool: Path) -> None:
        self.tool = tool
        self.process: subprocess.Popen[str] | None = None
        self.opened: Answer | None = None

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = self.opened = None

    def ask(self, verb: str, **fields: object) -> Answer:
        if not self.process:
            try:
                self.process = subprocess.Popen(
                    [self.tool, "--worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            except OSError as error:
                raise RunError(f"cannot start {self.tool}: {error.strerror}") from error
        assert self.process.stdin and self.process.stdout
        try:
            print(json.dumps({"do": verb, **fields}), file=self.process.stdin, flush=True)
            answer: Answer = json.loads(self.process.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            answer = {"error": f"{self.tool.name} crashed", "lost": True}
        if answer.get("lost"):
            self.close()
            raise LostError(answer["error"])
        if "error" in answer:
            raise RunError(answer["error"])
        return answer

    def list_standard_cases(self, scheme: str) -> list[Case]:
        try:
            return [Case(scheme, *shape) for shape in self.ask("list", scheme=scheme)["shapes"]]
        except RunError as error:
            raise InputError(error) from error

    def describe(self, case: Case) -> Answer:
        try:
            return self.ask("describe", **asdict(case))
        except RunError as error:
            raise InputError(f"{case}: {error}") from error

    def open(self) -> Answer:
        """Opens the card, unless this process has it."""
        self.opened = self.opened or self.ask("open")
        return self.opened

    def compile(self, trials: Sequence[tuple[Case, str]]) -> None:
        self.ask("compile", trials=[{"peer": peer, **asdict(case)} for case, peer in trials])

    def time(self, case: Case, peer: str) -> Answer:
        self.open()
        return self.ask("time", peer=peer, **asdict(case))

    def save(self, case: Case, batch: Path | None, weights: Path | None) -> None:
        self.open()
        self.ask("save", batch=str(batch or ""), weights=str(weights or ""), **asdict(case))

    def prepare(self, case: Case) -> None:
        """Makes the operands and their reference, which `time` then finds ready."""
        self.save(case, None, None)
