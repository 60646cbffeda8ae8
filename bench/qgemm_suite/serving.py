"""bench/results/serving.csv, which has the times of whole layers."""

import csv
import io
from pathlib import Path

from .files import read_text, write_text


def update(path: Path, results: list[dict[str, str]]) -> None:
    """Other cases keep their rows."""
    old = list(csv.DictReader(read_text(path).splitlines())) if path.is_file() else []
    rows = list({row["case"]: row for row in (*old, *results)}.values())
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())
