#!/usr/bin/env python3
"""Starts qgemm-suite from bin/, in a build folder or a package."""

import sys
from pathlib import Path

if __name__ == "__main__":
    tools = Path(__file__).resolve().parent
    sys.path.insert(0, str(tools.parent / "share/qgemm/python"))
    try:
        from qgemm_suite.cli import main
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; run `{sys.executable} -m pip install matplotlib tabulate tqdm`")
    sys.exit(main(tools / "qgemm-bench"))
