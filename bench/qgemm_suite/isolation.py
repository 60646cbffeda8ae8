"""Calls functions in another process, so that a crash or a hang costs only one call."""

import multiprocessing
import os
import pkgutil
import signal
import sys
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from .errors import LostError, RunError

# Each process is a fork of one that has imported torch, which takes seconds.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["torch"])


def summarize(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Libraries talk, and standard output is for the report.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(pkgutil.resolve_name(function)(*arguments))
        except RunError as error:
            connection.send(error)
        except Exception as error:
            connection.send(RunError(summarize(error)))


class IsolatedProcess:
    """Starts at the first call, and again after a call that lost it."""

    def __init__(self, patience: float = 600) -> None:
        self.patience = patience
        self.running: tuple[BaseProcess, Connection] | None = None

    def close(self) -> None:
        running, self.running = self.running, None
        if running:
            running[0].kill()
            running[0].join()

    def call(self, function: str, *arguments: object) -> object:
        """`function` is named as in "module:function"."""
        if not self.running:
            ours, theirs = CONTEXT.Pipe()
            started = CONTEXT.Process(target=serve, args=(theirs,))
            started.start()
            theirs.close()
            self.running = started, ours
        process, connection = self.running
        try:
            connection.send((function, arguments))
            answered = connection.poll(self.patience)
            result = connection.recv() if answered else LostError(f"hung for {self.patience} s")
        except (EOFError, OSError):
            process.join(1)
            result = LostError(f"crashed with status {process.exitcode}")
        if isinstance(result, LostError):
            self.close()
        if isinstance(result, RunError):
            raise result
        return result
