"""The timings in the CSV files of `qgemm-bench --sweep`."""

import csv
import io
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from qgemm_suite.errors import InputError
from qgemm_suite.files import read_text

COLUMNS = ("scheme", "m", "n", "k", "groups", "schedule", "us", "note")
SPILLS = re.compile(r"[1-9]\d* bytes spill|are serialized")


class Shape(NamedTuple):
    """All that the schedules which compete have in common."""

    scheme: str
    m: int
    n: int
    k: int
    groups: int
    # Empty is the default architecture, and zeros are its typical card.
    arch: str
    capability: int
    sms: int


class Row(NamedTuple):
    shape: Shape
    schedule: str
    us: float
    # Its file and line, for errors.
    place: str


def read_count(fields: Mapping[str, str], column: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", fields.get(column, "")):
        raise ValueError(f"{column} is '{fields.get(column, '')}', but must be a positive integer")
    return int(fields[column])


def read_row(fields: Mapping[str, str], place: str) -> Row:
    try:
        us = float(fields["us"])
    except ValueError:
        us = math.nan
    if not 0 < us < math.inf:
        raise ValueError(f"us is '{fields['us']}', but must be a positive number")
    m, n, k, groups = (read_count(fields, column) for column in ("m", "n", "k", "groups"))
    card = 0, 0
    if fields.get("capability") or fields.get("sms"):
        card = read_count(fields, "capability"), read_count(fields, "sms")
    shape = Shape(fields["scheme"], m, n, k, groups, fields.get("arch", ""), *card)
    return Row(shape, fields["schedule"], us, place)


def read_file(path: Path) -> Iterator[Row]:
    """Leaves out row kernels, and what spilled or has no time."""
    try:
        lines = csv.reader(io.StringIO(read_text(path)), strict=True)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text") from None
    try:
        header = next(lines, [])
        if missing := [column for column in COLUMNS if column not in header]:
            raise InputError(f"{path} is not a sweep: it has no column '{missing[0]}'")
        for line in lines:
            # Sweeps may have been joined end to end.
            if not line or line == header:
                continue
            if len(line) != len(header):
                raise ValueError(f"there are {len(line)} fields, but {len(header)} columns")
            fields = dict(zip(header, line, strict=True))
            if fields["us"] and fields["schedule"] and not SPILLS.search(fields["note"]):
                yield read_row(fields, f"{path}:{lines.line_num}")
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}:{lines.line_num}: {error}") from None


def read_sweeps(paths: Iterable[Path]) -> list[Row]:
    """In order of shape. A schedule that was timed more than once has its median."""
    timings = defaultdict(list)
    for path in paths:
        for row in read_file(path):
            timings[row.shape, row.schedule].append(row)
    if not timings:
        raise InputError("the sweeps have no GEMM that was timed and did not spill")
    return [
        rows[0]._replace(us=statistics.median(row.us for row in rows))
        for _, rows in sorted(timings.items())
    ]
