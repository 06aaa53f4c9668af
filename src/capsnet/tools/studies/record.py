"""The record: a CSV file with a row for every run that has ended. It outlives the run folders."""

import csv
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from capsnet.core.spreadsheet import cell, write_csv
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder

Row = dict[str, Any]
Curves = dict[str, dict[float, float]]

METRICS = ["val/accuracy", "val/margin", "test/accuracy", "test/familiar_accuracy"]
METRICS += ["test/object_accuracy", "test/macro_f1", "test/balanced_accuracy", "test/auroc"]
METRICS += ["test/kappa", "test/micro_f1", "test/ece", "val/dice", "test/dice", "test/iou"]
METRICS += ["test/hd95", "train/epochs", "train/steps", "train/seconds"]
ORIGIN = ["commit", "processor", "threads", "torch"]


class KeyedTable:
    """A CSV file with one row for each key, which several processes may add to."""

    def __init__(self, path: Path, key: list[str], columns: list[str], numbers: list[str]) -> None:
        self.path, self.key, self.columns, self.numbers = path, key, [*key, *columns], numbers
        self.rows = self._read()

    def key_of(self, row: Row) -> tuple[str, ...]:
        return tuple(str(cell(row[name])) for name in self.key)

    def update(self, new: Iterable[Row], drop: Callable[[Row], bool] = lambda _: False) -> None:
        """Write the rows in place of any with their keys."""
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            kept = {key: row for key, row in self._read().items() if not drop(row)}
            rows = [row for _, row in sorted((kept | {self.key_of(r): r for r in new}).items())]
            columns = list(dict.fromkeys([*self.columns, *(name for row in rows for name in row)]))
            write_csv(self.path, [columns, *(map(row.get, columns) for row in rows)])
            self.rows = self._read()

    def _read(self) -> dict[tuple[str, ...], Row]:
        if not self.path.exists():
            return {}
        fix = "Save it as UTF-8 with commas and the header first, or restore it from git."
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                reader = csv.DictReader(file, restval="")
                header, lines = reader.fieldnames, [row for row in reader if any(row.values())]
        except (UnicodeError, csv.Error) as error:
            raise InputError(f"{self.path} cannot be read ({error}). {fix}") from error
        needed = self.columns[: len(self.key) + 1]  # later releases add others
        if missing := [name for name in needed if name not in (header or needed)]:
            raise InputError(f"{self.path} has no column {missing[0]}. {fix}")
        rows: dict[tuple[str, ...], Row] = {}
        for row in lines:
            if None in row:
                raise InputError(f"{self.path} has a row with more cells than its header. {fix}")
            where = ", ".join(key := self.key_of(row))
            if rows.setdefault(key, row) != row:
                raise InputError(f"{self.path} has two rows for {where}. Delete one.")
            for name in self.numbers:  # now, and not after hours of training
                try:
                    float(row.get(name) or 0)
                except ValueError as error:
                    found = f"The recorded {name} of {where} is {row[name]!r}."
                    raise InputError(f"{found} Write a number, like 0.95.") from error
        return rows


@dataclass(frozen=True)
class StudyRun:
    """What a study asks for. The record has at most one row for a study, setting and seed."""

    study: str
    setting: str
    seed: int
    overrides: str  # as a shell takes them
    folder: str  # below the studies' folder


class Record(KeyedTable):
    def __init__(self, path: Path) -> None:
        columns = ["overrides", "status", "parameters", *METRICS, *ORIGIN]
        super().__init__(path, ["study", "setting", "seed"], columns, ["parameters", *METRICS])
        # Beside it, a row for each curve of a run, with its points as AMOUNT:VALUE.
        beside = path.with_name(f"{path.stem}_curves.csv")
        self.curves = KeyedTable(beside, [*self.key, "curve"], ["points", "keys"], [])

    def find(self, run: StudyRun) -> Row | None:
        """The run's row, unless that was trained with other overrides."""
        row = self.rows.get(self.key_of(vars(run)))
        return row if row and row["overrides"] == cell(run.overrides) else None

    def curves_of(self, run: StudyRun, keys: str | None) -> Curves:
        """Those that capsnet-robustness gave with these keys."""
        return {
            row["curve"]: dict(map(self._point, row["points"].split()))
            for row in self.curves.rows.values()
            if self.key_of(row) == self.key_of(vars(run)) and row["keys"] == cell(keys)
        }

    def set_curves(self, run: StudyRun, keys: str | None, curves: Curves) -> None:
        rows = [
            {name: getattr(run, name) for name in self.key}
            | {"curve": name, "points": " ".join(f"{x:g}:{y:.4g}" for x, y in curve.items())}
            | {"keys": keys}
            for name, curve in curves.items()
        ]
        if rows or self.curves.rows:
            self.curves.update(rows, drop=lambda row: self.key_of(row) == self.key_of(vars(run)))

    def add(self, run: StudyRun, folder: RunFolder, metrics: Mapping[str, float]) -> None:
        facts = folder.read_record()
        row = {name: getattr(run, name) for name in (*self.key, "overrides")}
        row |= {"status": "finished" if metrics else "diverged"}
        row |= {"parameters": facts.get("parameters")}
        row |= {name: f"{metrics[name]:.7g}" for name in METRICS if name in metrics}
        # A resumed run may have had several machines or commits.
        for name, *values in zip(ORIGIN, *map(_origin, facts["launches"]), strict=True):
            row[name] = "; ".join(dict.fromkeys(str(each or "") for each in values))
        self.set_curves(run, None, {})  # those of a run that this one replaces
        self.update([row])

    def _point(self, text: str) -> tuple[float, float]:
        amount, _, value = text.partition(":")
        try:
            return float(amount), float(value)
        except ValueError as error:
            found = f"{self.curves.path} has the point {text!r}."
            raise InputError(f"{found} Write two numbers, like 0.1:0.95.") from error


def _origin(launch: Mapping[str, Any]) -> list[object]:
    hardware = launch["hardware"]
    processor = hardware["cpu" if hardware["device"] == "cpu" else "device"]
    return [launch["commit"], processor, hardware["threads"], launch["versions"]["torch"]]
