"""Writing CSV files in which users' text stays text."""

import codecs
import csv
from collections.abc import Iterable
from pathlib import Path

from capsnet.core.files import open_atomically


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write each row as it comes. An earlier file stays until the last row is in."""
    with open_atomically(path) as file:
        text = codecs.getwriter("utf-8")(file, "backslashreplace")
        csv.writer(text).writerows(map(cell, row) for row in rows)


def cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def text_of(stored: str) -> str:
    """The text that `cell` was given."""
    return stored[1:] if cell(stored[1:]) == stored != stored[1:] else stored
