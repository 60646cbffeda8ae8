"""The plug-in for SGLang.

SGLang makes and loads every layer. Where it would then repack one for its own kernel, we take it.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.model_executor import model_runner
from sglang.srt.model_loader import loader

from qgemm_engines import get_logger
from qgemm_engines.sglang.takeover import Takeover
from qgemm_engines.startup import summarize, warm_up_layers


def _load_model(load: Callable[..., Any], **arguments: Any) -> Any:  # noqa: ANN401
    takeover, build = Takeover(arguments["load_config"].load_format), loader._initialize_model

    def build_and_watch(*arguments: object, **options: object) -> torch.nn.Module:
        model: torch.nn.Module = build(*arguments, **options)
        takeover.watch(model)
        return model

    loader._initialize_model = build_and_watch
    try:
        loaded = load(**arguments)
    finally:
        loader._initialize_model = build
    start, reasons = time.perf_counter(), takeover.finish(loaded.model)
    warm_up_layers(takeover.methods, torch.device(arguments["device"]))
    seconds = takeover.seconds + time.perf_counter() - start
    get_logger("sglang").info("%s (%.1f s)", summarize(reasons), seconds)
    return loaded


@functools.cache
def install() -> None:
    # SGLang goes on if a plug-in raises, so this changes one name, after all that can fail.
    model_runner.load_model_with_memory_saver = functools.partial(
        _load_model, model_runner.load_model_with_memory_saver
    )
