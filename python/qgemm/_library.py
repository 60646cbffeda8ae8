"""qgemm.h, through ctypes."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from ctypes import c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

SIMULATOR = -1
LAUNCH_AUTO = 4
WORKSPACE = 15
# An operand's number is its role, plus this many times its index.
ROLES = 32
ALL_LAYERS, QUANTIZED_LAYERS, ALL_TENSORS, STACKS = range(4)
_SONAME = "libqgemm.so.0"


class UnsupportedError(ValueError):
    """There is no kernel for this problem on this device."""


class OperandInfo(ctypes.Structure):
    _fields_ = (
        ("operand", c_int32),
        ("alignment", c_int32),
        *((name, c_char_p) for name in ("name", "type", "layout")),
        *((name, c_int64) for name in ("planes", "rows", "columns")),
        *((name, c_int64) for name in ("plane_stride", "row_stride", "bytes")),
        *((name, c_int64) for name in ("block_rows", "block_columns")),
        *((name, c_int64) for name in ("row_origin", "column_origin")),
    )


class Buffer(ctypes.Structure):
    _fields_ = (("operand", c_int32), ("layout", c_char_p), ("data", c_void_p), ("bytes", c_size_t))


class Activations(ctypes.Structure):
    _fields_ = (
        ("scale", ctypes.c_float),
        ("asymmetric", c_int32),
        ("zero", c_int32),
        ("note", c_char_p),
    )


# The arguments of each function that returns a status.
_POINTER = c_void_p
_LIST = (_POINTER, c_size_t)
_SIGNATURES = {
    "problem_create": (c_char_p, c_int64, c_int64, _POINTER, _POINTER),
    "problem_create_moe": (_POINTER, _POINTER, c_int64, _POINTER, _POINTER),
    "problem_parse": (c_char_p, _POINTER, _POINTER),
    "problem_append": (_POINTER, c_char_p, c_size_t, _POINTER),
    "problem_arguments": (_POINTER, _POINTER, _POINTER, _POINTER),
    "problem_check": (_POINTER, c_char_p),
    "problem_text": (_POINTER, _POINTER),
    "problem_operands": (_POINTER, c_int64, *_LIST, _POINTER),
    "problem_plain_weight": (_POINTER, *_LIST, _POINTER),
    "weight_pack": (_POINTER, c_int64, *_LIST, *_LIST, _POINTER),
    "weight_locate": (_POINTER, c_char_p, _POINTER, _POINTER, _POINTER),
    "weight_unpack": (_POINTER, c_int64, *_LIST, *_LIST),
    "layer_prepare": (_POINTER, c_int32, _POINTER, _POINTER),
    "layer_workspace_size": (_POINTER, c_int64, _POINTER),
    "layer_zeroed_size": (_POINTER, c_int64, _POINTER),
    "layer_launch": (_POINTER, c_int64, c_int64, *_LIST, c_uint32, _POINTER),
    "checkpoint_open": (c_char_p, _POINTER),
    "checkpoint_names": (_POINTER, c_int32, _POINTER, _POINTER),
    "checkpoint_problem": (_POINTER, c_char_p, _POINTER, _POINTER, _POINTER, _POINTER),
    "checkpoint_activations": (_POINTER, c_char_p, _POINTER, _POINTER),
    "checkpoint_pack": (_POINTER, c_char_p, _POINTER, _POINTER, *_LIST, _POINTER),
    "checkpoint_file": (_POINTER, c_char_p, _POINTER),
}


def _find_library() -> Path:
    if path := os.environ.get("QGEMM_LIBRARY"):
        return Path(path)
    package = Path(__file__).resolve().parent
    # A wheel has it in the package, which an editable install spreads over two folders.
    # A prefix has the package in lib/python/.
    for folder in (*map(Path, sys.modules["qgemm"].__path__), package.parent.parent):
        if (folder / _SONAME).exists():
            return folder / _SONAME
    raise ImportError(f"{package} has no {_SONAME}; name one in QGEMM_LIBRARY")


def _raise_on_failure(status: int, *_: object) -> int:
    if status == 0:
        return status
    kind = {2: ValueError, 3: UnsupportedError}.get(status, RuntimeError)
    raise kind(library.qgemm_last_error().decode(errors="replace"))


def _load() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(_find_library()))
    for name, arguments in _SIGNATURES.items():
        function = getattr(loaded, f"qgemm_{name}")
        function.argtypes = arguments
        function.errcheck = _raise_on_failure
    for function in (loaded.qgemm_last_error, loaded.qgemm_version):
        function.restype = c_char_p
    return loaded


library = _load()


# Without `argtypes`, for arguments that are converted already.
_launch = library["qgemm_layer_launch"]
_to_pointer = c_void_p.from_param


def bind_launch(layer: int, m: int, count: int) -> Callable[[bytes, int], None]:
    """A launch of `count` views on a stream, with the other arguments converted once."""
    handle, rows, expected_m = _to_pointer(layer), c_int64.from_param(m), c_int64.from_param(0)
    length, flags = c_size_t.from_param(count), c_uint32.from_param(LAUNCH_AUTO)

    def launch(views: bytes, stream: int) -> None:
        if status := _launch(handle, rows, expected_m, views, length, flags, _to_pointer(stream)):
            _raise_on_failure(status)

    return launch


def encode(text: str | os.PathLike[str]) -> bytes:
    """C would stop reading at a null, and so take another name."""
    data = os.fsencode(text)
    if b"\0" in data:
        raise ValueError(f"{text!r} has a null character")
    return data


def to_list(texts: Iterable[str]) -> "ctypes.Array[c_char_p]":
    items = [*map(encode, texts), None]
    return (c_char_p * len(items))(*items)


def create(function: Callable[..., Any], *arguments: object) -> c_void_p:
    """The handle that `function` writes to its last argument."""
    handle = c_void_p()
    function(*arguments, ctypes.byref(handle))
    return handle
