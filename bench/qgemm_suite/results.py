"""Timings, and the CSV file that holds them."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .cases import Case
from .errors import InputError
from .files import is_stream, read_text, write_text
from .peers import YARDSTICK

COLUMNS = (
    *("scheme", "peer", "version", "m", "n", "k", "groups", "us", "cublas_bf16_us", "rel_err"),
    *("us_p20", "us_p80", "live_rows", "card"),
)


@dataclass(frozen=True)
class Timing:
    """Microseconds for each launch, and the relative error of the output."""

    us: float
    us_p20: float
    us_p80: float
    rel_err: float


@dataclass(frozen=True)
class Row:
    case: Case
    peer: str
    version: str
    card: str
    timing: Timing


def as_text(field: str) -> str:
    """Keeps a spreadsheet from taking `field` for a formula."""
    return "'" + field if field.lstrip().startswith(("=", "+", "-", "@", "'")) else field


def parse_row(fields: Mapping[str, str]) -> Row:
    """Recorded times may lack the percentiles and the card."""
    scheme, peer, version = (fields[key].removeprefix("'") for key in COLUMNS[:3])
    m, n, k, groups = (int(fields[key]) for key in ("m", "n", "k", "groups"))
    case = Case(scheme, m, n, k, groups, tuple(map(int, fields.get("live_rows", "").split())))
    us, p20, p80 = (float(fields.get(key, fields["us"])) for key in ("us", "us_p20", "us_p80"))
    if not all(0 < number < math.inf for number in (m, n, k, groups, us, p20, p80)):
        raise ValueError("sizes and times must be positive")
    card = fields.get("card", "").removeprefix("'")
    return Row(case, peer, version, card, Timing(us, p20, p80, float(fields["rel_err"])))


def read_rows(path: Path) -> list[Row]:
    try:
        reader = csv.DictReader(io.StringIO(read_text(path), newline=""), restval="")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    try:
        return [parse_row(fields) for fields in reader]
    except KeyError as error:
        raise InputError(f"{path} has no column {error}") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}:{reader.line_num}: {error}") from error


def format_line(fields: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(fields)
    return line.getvalue()


class Results:
    """The rows of one file, which on disk is always whole."""

    def __init__(self, path: Path, fresh: bool) -> None:
        if is_stream(path):
            raise InputError(f"cannot write {path}: it is not a regular file")
        self.path = path.resolve()
        if not self.path.parent.is_dir() or not os.access(self.path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: its folder is missing or read-only")
        kept = read_rows(path) if path.exists() and not fresh else []
        if not kept and not fresh and path.exists() and path.stat().st_size:
            raise InputError(f"{path} holds no results; pass --fresh to replace it")
        header = next(csv.reader(read_text(path).splitlines())) if kept else []
        if foreign := [column for column in header if column not in COLUMNS]:
            raise InputError(f"resuming {path} would lose its column {foreign[0]!r}")
        self.rows = {(row.case, row.peer): row for row in kept}
        self.lines = {key: format_line(self.format_row(row)) for key, row in self.rows.items()}

    def check_origin(self, card: str, versions: Mapping[str, str]) -> None:
        """Fails if rows from this card and these versions would not belong with those kept."""
        advice = "pass --fresh to replace it, or save elsewhere with -o"
        for row in self.rows.values():
            if row.card != card:
                raise InputError(f"{self.path} is from card {row.card!r}, not {card!r}; {advice}")
            if row.version != (version := versions.get(row.peer, row.version)):
                raise InputError(
                    f"{self.path} has {row.peer} {row.version}, but this is {version}; {advice}"
                )

    def format_row(self, row: Row) -> list[object]:
        case, timing = row.case, row.timing
        yardstick = self.rows.get((case, YARDSTICK))
        return [
            *map(as_text, (case.scheme, row.peer, row.version)),
            *(case.m, case.n, case.k, case.groups, f"{timing.us:.2f}"),
            f"{yardstick.timing.us:.2f}" if yardstick else "",
            *(f"{timing.rel_err:.3e}", f"{timing.us_p20:.2f}", f"{timing.us_p80:.2f}"),
            *(" ".join(map(str, case.live_rows)), as_text(row.card)),
        ]

    def add(self, rows: Iterable[Row]) -> None:
        added = {(row.case, row.peer): row for row in rows}
        self.rows |= added
        # A yardstick's time is also in the rows that its case already had.
        if cases := {case for case, peer in added if peer == YARDSTICK}:
            added = {
                key: row for key, row in self.rows.items() if row.case in cases or key in added
            }
        self.lines |= {key: format_line(self.format_row(row)) for key, row in added.items()}
        if self.rows:
            write_text(self.path, "".join([format_line(COLUMNS), *self.lines.values()]))
