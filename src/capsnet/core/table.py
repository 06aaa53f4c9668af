"""The table reader: the rows of a text file or an Excel workbook, as text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import charset_normalizer

from capsnet.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # among more, a guess reads forêt as foręt
Rows = Iterator[tuple[int, list[str]]]  # each with its line number


class Table:
    """Iterating gives the rows that are not empty, titles and header included."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding

    def __iter__(self) -> Rows:
        is_workbook = self.path.suffix.lower() == ".xlsx"
        rows = enumerate(self._sheet, 1) if is_workbook else self._parsed()
        return ((line, row) for line, row in rows if filled_width(row))

    def _parsed(self) -> Rows:
        first = [line for line in islice(self._lines(), 100) if line.strip()]
        separator = max(SEPARATORS, key=lambda each: sum(each in line for line in first))
        if 2 * sum(separator in line for line in first) < sum(" " in line for line in first):
            separator = " "
        lines = (line.removeprefix("# ") for line in self._lines())  # numpy.savetxt's header
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield reader.line_num, row
        except csv.Error as error:
            raise InputError(
                f"{self.path} is not valid CSV ({error}). Look for a stray quote."
            ) from error

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._text), "utf-8", newline="")

    @cached_property
    def _text(self) -> bytes:
        allowed = [self.encoding] if self.encoding else ENCODINGS
        # The threshold lets through text that looks like no language, as labels may.
        found = charset_normalizer.from_path(self.path, cp_isolation=allowed, threshold=99).best()
        if found is None:
            raise InputError(
                f"{self.path} is not text in {self.encoding or 'Unicode or Windows-1252'}. Save it "
                "as CSV UTF-8, or name its encoding, as in data.encoding=cp1251."
            )
        return str(found).encode()

    @cached_property
    def _sheet(self) -> list[list[str]]:
        from openpyxl import load_workbook  # here, since it is slow to load

        try:
            sheet = load_workbook(io.BytesIO(self.path.read_bytes()), data_only=True).worksheets[0]
        except Exception as error:  # a damaged file fails in more ways than openpyxl documents
            raise InputError(f"{self.path} cannot be read ({error}). Save it again.") from error
        return [["" if cell is None else str(cell) for cell in row] for row in sheet.values]


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith("~$")  # Excel's lock


def filled_width(row: Sequence[str]) -> int:
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def column_named(names: Sequence[str], name: str | None) -> int | None:
    """The column of that name, in which `Patient ID` and `patient_id` are alike."""
    wanted, *others = (re.sub(r"[ _-]", "", each.lower()) for each in (name or "", *names))
    return others.index(wanted) if wanted and wanted in others else None
