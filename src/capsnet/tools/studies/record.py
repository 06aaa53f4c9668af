"""The record: a CSV file with a row for every run that has ended. It outlives the run folders."""

import csv
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from capsnet.core.spreadsheet import cell, write_csv
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder

Row = dict[str, str]

KEY = ["study", "setting", "seed"]
METRICS = ["val/accuracy", "val/margin", "test/accuracy", "test/familiar_accuracy"]
METRICS += ["test/object_accuracy", "test/macro_f1", "test/balanced_accuracy", "test/auroc"]
METRICS += ["train/epochs", "train/steps", "train/seconds"]
ORIGIN = ["commit", "processor", "threads", "torch"]
COLUMNS = [*KEY, "overrides", "status", "parameters", *METRICS, *ORIGIN]


@dataclass(frozen=True)
class Run:
    """What a study asks for. The record has at most one row for a study, setting and seed."""

    study: str
    setting: str
    seed: int
    overrides: tuple[str, ...]
    folder: str  # below the studies' folder

    @property
    def key(self) -> tuple[object, ...]:
        return cell(self.study), cell(self.setting), str(self.seed)


class Record:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = self._read()

    def find(self, run: Run) -> Row | None:
        """The run's row, unless that was trained with other overrides."""
        row = self.rows.get(run.key)
        return row if row and row["overrides"] == cell(shlex.join(run.overrides)) else None

    def add(self, run: Run, folder: RunFolder, metrics: Mapping[str, float]) -> None:
        """Write the run's row, in place of any earlier one."""
        record = folder.read_record()
        row = dict(zip(KEY, map(str, run.key), strict=True))
        row |= {"overrides": str(cell(shlex.join(run.overrides)))}
        row |= {"status": "finished" if metrics else "diverged"}
        row |= {"parameters": str(record.get("parameters", ""))}
        row |= {name: f"{metrics[name]:.7g}" for name in METRICS if name in metrics}
        # A resumed run may have had several machines or commits.
        origins = [_origin(launch) for launch in record["launches"]]
        for name in ORIGIN:
            row[name] = "; ".join(dict.fromkeys(str(each[name] or "") for each in origins))
        with self._changing():
            self.rows[run.key] = row

    def remove(self, unwanted: Callable[[Row], bool]) -> None:
        with self._changing():
            self.rows = {key: row for key, row in self.rows.items() if not unwanted(row)}

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            self.rows = self._read()  # another study may have added to it
            yield
            rows = [self.rows[key] for key in sorted(self.rows, key=str)]
            columns = list(dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)]))
            write_csv(self.path, [columns, *([row.get(c, "") for c in columns] for row in rows)])

    def _read(self) -> dict[tuple[object, ...], Row]:
        rows: dict[tuple[object, ...], Row] = {}
        for row in read_table(self.path, [*KEY, "overrides", "status"]):
            for name in METRICS:  # now, and not after hours of training
                number(row, name)
            key = tuple(row[name] for name in KEY)
            if rows.setdefault(key, row) != row:
                raise InputError(f"{self.path} has two rows for {', '.join(key)}. Delete one.")
        return rows


def read_table(path: Path, needed: Sequence[str]) -> list[Row]:
    """The rows of a CSV file that a study wrote, or none if there is no such file yet."""
    if not path.exists():
        return []
    fix = "Save it as UTF-8 with commas and the header first, or restore it from git."
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="")
            header, rows = reader.fieldnames, [row for row in reader if any(row.values())]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). {fix}") from error
    if missing := [name for name in needed if name not in (header or needed)]:
        raise InputError(f"{path} has no column {missing[0]}. {fix}")
    if any(None in row for row in rows):
        raise InputError(f"{path} has a row with more cells than its header. {fix}")
    return rows


def number(row: Row, name: str) -> float | None:
    try:
        return float(row[name]) if row.get(name) else None
    except ValueError as error:
        where = ", ".join(row[each] for each in KEY if each in row)
        raise InputError(
            f"The recorded {name} of {where} is {row[name]!r}. Write a number, like 0.95."
        ) from error


def _origin(launch: Mapping[str, Any]) -> dict[str, object]:
    hardware = launch["hardware"]
    return {
        "commit": launch["commit"],
        "processor": hardware["cpu" if hardware["device"] == "cpu" else "device"],
        "threads": hardware["threads"],
        "torch": launch["versions"]["torch"],
    }
