"""Reading text, and replacing a file whole."""

import codecs
import os
import shutil
from pathlib import Path

MOST_LINKS = 40


def read_text(path: Path) -> str:
    """Takes UTF-8, or what a byte-order mark names, as spreadsheets write one."""
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig")


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor such as /dev/stdout."""
    for _ in range(MOST_LINKS):
        if path.parent.resolve().match("/proc/*/fd"):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return path.exists() and not path.is_file()


def write_text(path: Path, text: str) -> None:
    """A file is replaced whole or left as it was, and a stream is added to."""
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(text.encode())
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
