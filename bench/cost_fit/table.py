"""The values in CostConstants.def, read and replaced without touching the rest."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from qgemm_suite.errors import InputError
from qgemm_suite.files import read_text, write_text

# Whose values each macro holds, in order.
ESTIMATORS = {
    "SPECIALIZED": ["specialized"],
    "SKEWED": ["skewed"],
    "BOTH": ["specialized", "skewed"],
}
ENTRY = re.compile(rf"^({'|'.join(ESTIMATORS)})\((\w+),([^)]*)\)", re.MULTILINE)


def format_value(value: float) -> str:
    return re.sub(r"e\+0?", "e", f"{float(f'{value:.4g}'):g}")


def parse_value(text: str) -> float:
    """NaN unless it is a positive number."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if 0 < value < math.inf else math.nan


def get_fields(entry: re.Match[str]) -> dict[str, str]:
    names = [f"{estimator}.{entry[2]}" for estimator in ESTIMATORS[entry[1]]]
    return dict(zip(names, map(str.strip, entry[3].split(",")), strict=True))


def read_table(path: Path) -> dict[str, float]:
    """Each name is an estimator's, a dot, and the constant's."""
    values = {}
    for entry in ENTRY.finditer(read_text(path)):
        if entry[3].count(",") + 1 != len(ESTIMATORS[entry[1]]):
            raise InputError(f"{path}: {entry[2]} has the wrong number of values")
        for name, text in get_fields(entry).items():
            values[name] = parse_value(text)
            if math.isnan(values[name]):
                raise InputError(f"{path}: {entry[2]} is '{text}', but must be a positive number")
    return values


def write_table(path: Path, values: Mapping[str, float]) -> None:
    """A value that has not changed keeps its spelling."""

    def rewrite(entry: re.Match[str]) -> str:
        texts = [
            text if float(text) == values[name] else format_value(values[name])
            for name, text in get_fields(entry).items()
        ]
        return f"{entry[1]}({entry[2]}, {', '.join(texts)})"

    write_text(path, ENTRY.sub(rewrite, read_text(path)))
