"""A wheel's commands. They lie outside `qgemm`, whose import would make each wait for PyTorch."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn


def _start(name: str, *interpreter: str) -> NoReturn:
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Not __file__'s folder alone: an editable install keeps what was built in another.
    for folder in __path__:
        if (tool := Path(folder, "bin", name)).exists():
            command = [*interpreter, str(tool), *sys.argv[1:]]
            os.execv(command[0], command)
    sys.exit(f"error: {__path__[0]} has no bin/{name}; install qgemm with pip")


start_bench = partial(_start, "qgemm-bench")
start_compile = partial(_start, "qgemm-compile")
start_opt = partial(_start, "qgemm-opt")
start_run = partial(_start, "qgemm-run")
start_suite = partial(_start, "qgemm-suite", sys.executable)
