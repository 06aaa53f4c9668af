"""Tabulating runs: a row for each setting, with the mean and standard deviation over its runs."""

import math
import re
import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from capsnet.core.settings import flatten, is_below
from capsnet.runs.folder import RunFolder

Row = dict[str, Any]

OFF = "None", "False", "0", "0.0"
# What tabulate's escaping leaves. After the end of a row, [ and * would belong to its \\.
LATEX = {"±": r"$\pm$", "×": r"$\times$", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
LATEX |= {"[": "{[}", "*": "{*}"}


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    settings: dict[str, str]  # every config key but the seed and fold, and the choice in each group
    overrides: list[str]
    record: dict[str, Any]
    metrics: dict[str, float]  # empty unless the run finished
    fold: str | None = None  # if it is part of a cross-validation

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        config, choices = folder.read_config(), folder.read_choices()
        overrides = folder.read_overrides()
        groups = {name: str(choice) for name, choice in choices.items() if "hydra/" not in name}
        settings = groups | dict(flatten(config))
        record = {"seed": settings.pop("seed", None)} | folder.read_record()
        settings = {key: value for key, value in settings.items() if not key.startswith("paths.")}
        metrics = folder.read_metrics() if record.get("status") == "finished" else {}
        fold = settings.pop("data.fold", "0")
        has_folds = settings.get("data.folds", "None") != "None"
        return cls(folder, settings, overrides, record, metrics, fold if has_folds else None)


def with_later_keys(runs: Sequence[Run]) -> list[Run]:
    """Where a run lacks a key that others have switched off, it is off in that run too.

    So a key from a later release splits no row. One that was added or deleted by hand still does.
    """

    def owner(run: Run, key: str) -> tuple[str, str | None]:
        return key, run.settings.get(f"{key.rpartition('.')[0]}._target_")

    lines = [line for run in runs for line in run.overrides if line.startswith(("+", "~"))]
    by_hand = {line.partition("=")[0].lstrip("+~") for line in lines}
    off = {
        owner(run, key): value
        for run in runs
        for key, value in run.settings.items()
        if value in OFF and not is_below(key, by_hand)
    }

    def lacking(run: Run) -> dict[str, str]:
        return {
            key: value
            for (key, target), value in off.items()
            if key not in run.settings
            and owner(run, key) == (key, target)
            and not any(is_below(other, [key]) for other in run.settings)
        }

    return [replace(run, settings=run.settings | lacking(run)) for run in runs]


def varying_keys(runs: Sequence[Run]) -> list[str]:
    """The keys that tell the settings apart.

    First come the ones that were typed. Others, such as those of an edited YAML file, are added
    only where different settings would otherwise share a row.
    """

    def settings(keys: Iterable[str]) -> int:
        return len({tuple(run.settings.get(key) for key in keys) for run in runs})

    typed = (line.partition("=")[0].lstrip("+~") for run in runs for line in run.overrides)
    keys = [key for key in dict.fromkeys(typed) if settings([key]) > 1]
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        if settings([*keys, key]) > settings(keys):
            keys.append(key)
    return keys


class Report:
    def __init__(self, runs: Sequence[Run], metrics: Sequence[str]) -> None:
        runs = with_later_keys(runs)
        self.runs, self.keys = runs, varying_keys(runs)
        self.has_folds = any(run.fold is not None for run in runs)
        self.metrics = [name for name in metrics if any(name in run.metrics for run in runs)]
        groups = defaultdict(list)
        for run in runs:
            groups[tuple(run.settings.get(key, "") for key in self.keys)].append(run)
        self.groups = dict(sorted(groups.items(), key=lambda item: list(map(_order, item[0]))))

    def text(self, markdown: bool = False) -> str:
        """The table of settings, then the runs that did not finish."""
        parts = [_table(self._summary(), markdown)]
        parts += ["Mean ± sample standard deviation over finished runs."]
        unfinished = [
            dict(zip(self.keys, setting, strict=True))
            | {"seed": run.record["seed"]}
            | self._fold(run)
            | {"status": run.record.get("status")}
            | {"folder": _shown(run.folder.path), "reason": run.record.get("error") or ""}
            for setting, runs in self.groups.items()
            for run in runs
            if not run.metrics
        ]
        if unfinished:
            parts += ["Runs that did not finish:", _table(unfinished, markdown)]
        return "\n\n".join(parts) + "\n"

    def latex(self) -> str:
        """The table of settings, as a `tabular` that needs the package booktabs."""
        header, *rows = ([_line(cell) for cell in row] for row in _with_header(self._summary()))
        table = tabulate(rows, header, "latex_booktabs", disable_numparse=True)
        table = re.sub("-(?=-)", "-{}", table.translate(str.maketrans(LATEX)))  # not a dash
        note = "% Mean and sample standard deviation over finished runs. Needs booktabs."
        return f"{note}\n{table}\n"

    def settings_table(self) -> list[list[Any]]:
        rows = []
        for row, runs in self._settings():
            for name in self.metrics:
                row[f"{name} mean"], row[f"{name} std"] = mean_and_deviation(runs, name)
            rows.append(row | {"unfinished": sum(not run.metrics for run in runs)})
        return _with_header(rows)

    def runs_table(self) -> list[list[Any]]:
        return _with_header(
            [
                {
                    "study": run.folder.path.absolute().parent.name,
                    "folder": _shown(run.folder.path),
                    "overrides": shlex.join(run.overrides),
                    "seed": run.record["seed"],
                    **self._fold(run),
                    "status": run.record.get("status"),
                    "commit": run.record.get("launches", [{}])[-1].get("commit"),
                    "epochs": run.metrics.get("train/epochs"),
                }
                | {name: run.metrics.get(name) for name in self.metrics}
                for run in self.runs
            ]
        )

    def _settings(self) -> Iterator[tuple[Row, list[Run]]]:
        for setting, runs in self.groups.items():
            seeds = sorted(run.record["seed"] for run in runs if run.metrics)
            counts: Row = {"runs": len(seeds)}
            counts["seeds"] = " ".join(
                map(str, seeds if runs[0].fold is None else sorted({*seeds}))
            )
            if self.has_folds:
                counts["folds"] = _folds(runs)
            yield dict(zip(self.keys, setting, strict=True)) | counts, runs

    def _summary(self) -> list[Row]:
        return [
            row | {name: _show(name, *mean_and_deviation(runs, name)) for name in self.metrics}
            for row, runs in self._settings()
        ]

    def _fold(self, run: Run) -> Row:
        return {"fold": run.fold or ""} if self.has_folds else {}


def _folds(runs: Sequence[Run]) -> str:
    """The finished folds, how often if some weigh more in the mean than others, and the missing."""
    if runs[0].fold is None:
        return ""
    done = Counter(sorted((str(run.fold) for run in runs if run.metrics), key=_order))
    even = len(set(done.values())) == 1
    words = [fold if even else f"{fold}×{count}" for fold, count in done.items()]
    folds = runs[0].settings["data.folds"]  # any text, in a run that was refused for it
    if folds.isdecimal() and len(done) < int(folds):
        words.append(f"(only {len(done)} of {folds})")
    return " ".join(words)


def _shown(path: Path) -> str:
    """Relative where it can be, so that a shared report names nobody's home folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _order(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return float("inf"), value


def values_of(runs: Iterable[Run], name: str) -> list[float]:
    """A metric of each run in which it is defined. AUROC is not, on images of one class."""
    values = (run.metrics.get(name) for run in runs)
    return [value for value in values if value is not None and math.isfinite(value)]


def mean_and_deviation(runs: Iterable[Run], name: str) -> tuple[float | None, float | None]:
    values = values_of(runs, name)
    return (
        statistics.fmean(values) if values else None,
        statistics.stdev(values) if len(values) > 1 else None,
    )


def _show(name: str, *numbers: float | None) -> str:
    styles = {"accuracy": ".2%", "seconds": ".1f", "steps": ",.0f", "count": ",.0f"}
    styles |= {"f1": ".2%", "auroc": ".2%"}
    style = next((style for end, style in styles.items() if name.endswith(end)), ".4g")
    return " ± ".join(format(number, style) for number in numbers if number is not None)


def _line(value: object) -> str:
    return " ".join(str(value).split())


def as_markdown(value: object) -> str:
    """Text for a table's cell. Within a word, an underscore is already plain text."""
    return re.sub(r"[\\`*|<>\[\]&~$]|\b_|_\b", r"\\\g<0>", _line(value))


def _table(rows: Sequence[Row], markdown: bool) -> str:
    text = as_markdown if markdown else _line
    cells = [[text(value) for value in row.values()] for row in rows]
    style = "github" if markdown else "simple"
    return tabulate(cells, [text(key) for key in rows[0]], style, disable_numparse=True)


def _with_header(rows: Sequence[Row]) -> list[list[Any]]:
    return [list(rows[0]), *(list(row.values()) for row in rows)]
