"""Tabulating runs: a row for each setting, with the mean and standard deviation over seeds."""

import re
import shlex
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from capsnet.settings import flatten
from capsnet.training.launch.run_folder import RunFolder

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    settings: dict[str, str]  # every config key but the seed, and the choice in each group
    overrides: list[str]
    record: dict[str, Any]
    metrics: dict[str, float]  # empty unless the run finished

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        config, choices = folder.read_config(), folder.read_choices()
        overrides = folder.read_overrides()
        groups = {name: str(choice) for name, choice in choices.items() if "hydra/" not in name}
        settings = groups | dict(flatten(config))
        record = {"seed": settings.pop("seed", None)} | folder.read_record()
        settings = {key: value for key, value in settings.items() if not key.startswith("paths.")}
        metrics = folder.read_metrics() if record.get("status") == "finished" else {}
        return cls(folder, settings, overrides, record, metrics)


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
        self.runs, self.keys = runs, varying_keys(runs)
        self.metrics = [name for name in metrics if any(name in run.metrics for run in runs)]
        groups = defaultdict(list)
        for run in runs:
            groups[tuple(run.settings.get(key, "") for key in self.keys)].append(run)
        self.groups = dict(sorted(groups.items(), key=lambda item: list(map(_order, item[0]))))

    def text(self, markdown: bool = False) -> str:
        """The table of settings, then the runs that did not finish."""
        rows = []
        for row, runs in self._settings():
            rows.append(
                row | {name: _show(name, *_mean_and_deviation(runs, name)) for name in self.metrics}
            )
        parts = [_table(rows, markdown), "Mean ± sample standard deviation over finished runs."]
        unfinished = [
            dict(zip(self.keys, setting, strict=True))
            | {key: run.record.get(key) for key in ("seed", "status")}
            | {"folder": _shown(run.folder.path), "reason": run.record.get("error") or ""}
            for setting, runs in self.groups.items()
            for run in runs
            if not run.metrics
        ]
        if unfinished:
            parts += ["Runs that did not finish:", _table(unfinished, markdown)]
        return "\n\n".join(parts) + "\n"

    def settings_table(self) -> list[list[Any]]:
        rows = []
        for row, runs in self._settings():
            for name in self.metrics:
                row[f"{name} mean"], row[f"{name} std"] = _mean_and_deviation(runs, name)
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
            counts = {"runs": len(seeds), "seeds": " ".join(map(str, seeds))}
            yield dict(zip(self.keys, setting, strict=True)) | counts, runs


def _shown(path: Path) -> str:
    """Relative where it can be, so that a shared report names nobody's home folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _order(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return float("inf"), value


def _mean_and_deviation(runs: Iterable[Run], name: str) -> tuple[float | None, float | None]:
    values = [run.metrics[name] for run in runs if name in run.metrics]
    return (
        statistics.fmean(values) if values else None,
        statistics.stdev(values) if len(values) > 1 else None,
    )


def _show(name: str, *numbers: float | None) -> str:
    styles = {"accuracy": ".2%", "seconds": ".1f", "steps": ",.0f", "count": ",.0f"}
    style = next((style for end, style in styles.items() if name.endswith(end)), ".4g")
    return " ± ".join(format(number, style) for number in numbers if number is not None)


def _table(rows: Sequence[Row], markdown: bool) -> str:
    def text(value: object) -> str:
        line = " ".join(str(value).split())
        # Within a word, an underscore is already plain text.
        return re.sub(r"[\\`*|<>\[\]&~$]|\b_|_\b", r"\\\g<0>", line) if markdown else line

    cells = [[text(value) for value in row.values()] for row in rows]
    style = "github" if markdown else "simple"
    return tabulate(cells, [text(key) for key in rows[0]], style, disable_numparse=True)


def _with_header(rows: Sequence[Row]) -> list[list[Any]]:
    return [list(rows[0]), *(list(row.values()) for row in rows)]
