#!/usr/bin/env python3
"""Times `qgemm-run --device sim` from start to exit, as each dimension grows.

The time includes compiling and the check against the reference. Exits 1 unless the smallest
problem takes a second or less, and each larger one at most that much for each multiple of its work.
"""

import argparse
import statistics
import subprocess
import sys
import time
from math import prod
from pathlib import Path

Shape = tuple[int, int, int]

BASE: Shape = (128, 256, 1024)
BASE_LIMIT_SECONDS = 1.0
SHAPES: list[Shape] = [
    BASE,
    (128, 256, 8192),
    (128, 2048, 1024),
    (1024, 256, 1024),
    (512, 1024, 4096),
    (1024, 2048, 8192),
]


def time_run(tool: Path, shape: Shape) -> float:
    m, n, k = map(str, shape)
    command = [str(tool), "--device", "sim", "--scheme", "fp8-block", "-m", m, "-n", n, "-k", k]
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default_tool = Path(__file__).resolve().parent.parent / "build/bin/qgemm-run"
    parser.add_argument("--tool", type=Path, default=default_tool, help="where qgemm-run is")
    tool: Path = parser.parse_args().tool
    if not tool.is_file():
        parser.error(f"{tool} does not exist; run `make` first")

    print("| M, N, K | Work | Seconds, median of 3 | Seconds per unit of work |")
    print("| --- | --- | --- | --- |")
    within_limits = True
    for shape in SHAPES:
        work = prod(shape) // prod(BASE)
        seconds = statistics.median(time_run(tool, shape) for _ in range(3))
        sizes = ", ".join(map(str, shape))
        print(f"| {sizes} | {work} | {seconds:.2f} | {seconds / work:.3f} |", flush=True)
        within_limits &= seconds <= BASE_LIMIT_SECONDS * work
    return 0 if within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
