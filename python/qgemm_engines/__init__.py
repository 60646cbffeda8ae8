"""qgemm's plug-ins for serving engines. docs/engines.md is the manual.

An engine imports this in every process, so it loads nothing more unless QGEMM=1.
"""

import importlib
import logging
import os
from importlib import metadata

# The plug-ins read their engines' private state, so each takes only releases that it is tested on.
RELEASES = {"vllm": ("0.36",), "sglang": ("1.0",)}


def is_enabled() -> bool:
    value = os.environ.get("QGEMM", "").strip().lower()
    if value not in ("", "0", "false", "off", "1", "true", "on"):
        raise ValueError(f"QGEMM is {value!r}, but must be 1 or 0")
    return value in ("1", "true", "on")


def get_logger(engine: str) -> logging.Logger:
    """Below the engine's own, which has the handlers."""
    return logging.getLogger(f"{engine}.qgemm")


def _load(engine: str) -> None:
    if not is_enabled():
        return
    version = metadata.version(engine)
    if ".".join(version.split(".")[:2]) in RELEASES[engine]:
        importlib.import_module(f"qgemm_engines.{engine}").install()
    else:
        known = " and ".join(RELEASES[engine])
        get_logger(engine).warning(
            "qgemm takes no layers: it knows %s %s, and this is %s", engine, known, version
        )


def load_vllm() -> None:
    _load("vllm")


def load_sglang() -> None:
    _load("sglang")
