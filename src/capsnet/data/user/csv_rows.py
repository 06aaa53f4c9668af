"""What all CSV files share: their rows, and what a label's column is called."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from capsnet.errors import InputError

SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
LABEL_NAMES = ["label", "labels", "class", "target", "digit", "character", "category", "y"]
Rows = Iterator[tuple[int, list[str]]]  # each with its line number


def first_lines(path: Path) -> list[str]:
    """Enough lines to reach below any title."""
    with _opened(path) as file:
        return list(islice(file, 100))


def read_rows(path: Path, separator: str, start: int = 1) -> Rows:
    """The rows from line `start` on, less the empty ones."""
    with _opened(path) as file:
        lines = islice(file, start - 1, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for row in reader:
            if filled_width(row):
                yield start - 1 + reader.line_num, row


def filled_width(row: Sequence[str]) -> int:
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def named_label(names: Sequence[str], columns: Iterable[int]) -> int | None:
    """The one of `columns` that is named as labels usually are."""
    known = [column for column in columns if names[column] in LABEL_NAMES]
    best = [column for column in known if names[column] == "label"] or known
    return best[0] if len(best) == 1 else None


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}). Look for a stray quote.") from error
