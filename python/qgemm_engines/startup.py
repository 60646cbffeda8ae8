"""What a plug-in does once a model is loaded."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch


def compile_together(calls: Iterable[Callable[[], object]], device: torch.device) -> None:
    """Makes each call on a thread of its own, so that their kernels compile side by side."""

    def run(call: Callable[[], object]) -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        call()

    # The simulator has nothing to gain, and would run whole layers.
    if device.type == "cuda":
        with ThreadPoolExecutor() as pool:
            list(pool.map(run, calls))
        torch.cuda.synchronize(device)


def summarize(reasons: Iterable[str | None]) -> str:
    """The start-up line. A layer's reason is None if qgemm took it."""
    counts = Counter(reasons)
    total, taken = counts.total(), counts.pop(None, 0)
    left = "".join(f"; left {count}: {reason}" for reason, count in counts.most_common())
    return f"qgemm took {taken} of {total} layers{left}"
