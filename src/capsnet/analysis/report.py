"""Tabulating runs: a row for each setting, with the mean and standard deviation over its runs."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from capsnet.core.quoting import as_markdown, one_line
from capsnet.core.settings import flatten, is_below
from capsnet.runs.folder import RunFolder

OFF = "None", "False", "0", "0.0"
STYLES = dict.fromkeys(("accuracy", "f1", "auroc", "match"), ".2%")  # by a metric's last word
STYLES |= {"seconds": ".1f", "steps": ",.0f", "count": ",.0f"}
# What tabulate's escaping leaves. After the end of a row, [ and * would belong to its \\.
LATEX = {"±": r"$\pm$", "×": r"$\times$", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
LATEX |= {"[": "{[}", "*": "{*}"}


class Report:
    """`runs`, `settings` and `results` have a row for each run, and `setting` numbers its group."""

    def __init__(self, folders: Iterable[RunFolder], metrics: Sequence[str]) -> None:
        tables = zip(*map(_read, folders), strict=True)
        self.runs, settings, self.results = (pd.DataFrame(each, dtype=object) for each in tables)
        typed = [word.partition("=")[0] for word in shlex.split(" ".join(self.runs.overrides))]
        self.keys = varying_keys(settings := with_later_keys(settings, typed), typed)
        self.settings = settings[self.keys].fillna("")
        values = list(map(tuple, self.settings.to_numpy()))
        in_order = sorted(set(values), key=lambda each: list(map(_order, each)))
        self.setting = pd.Series(map(in_order.index, values))
        self.metrics = [name for name in metrics if name in self.results]
        self._fold = ["fold"] if self.runs.fold.notna().any() else []

    def values(self, metric: str) -> pd.Series:
        """Of each run in which it is defined, by setting. AUROC is not, on images of one class."""
        values = self.results.reindex(self.setting.argsort(kind="stable"), columns=[metric])
        return values[metric].astype(float).loc[lambda each: each.abs() < math.inf]

    def text(self, markdown: bool = False) -> str:
        """The table of settings, the warnings, then the runs that did not finish."""
        text, style = (as_markdown, "github") if markdown else (one_line, "simple")
        parts = [_table(self._summary(), text, style)]
        parts += ["Mean ± sample standard deviation over finished runs."]
        parts += [f"Warning: {text(each)}" for each in self._warnings()]
        facts = self.runs[["seed", *self._fold, "status", "folder", "reason"]]
        if len(unfinished := pd.concat([self.settings, facts], axis=1)[~self._finished]):
            parts += ["Runs that did not finish:", _table(unfinished, text, style)]
        return "\n\n".join(parts) + "\n"

    def latex(self) -> str:
        """The table of settings, as a `tabular` that needs the package booktabs."""
        table = _table(self._summary(), one_line, "latex_booktabs")
        table = re.sub("-(?=-)", "-{}", table.translate(str.maketrans(LATEX)))  # not a dash
        return (
            f"% Mean and sample standard deviation over finished runs. Needs booktabs.\n{table}\n"
        )

    def settings_table(self) -> list[list[Any]]:
        columns = [self._statistics(name).add_prefix(f"{name} ") for name in self.metrics]
        unfinished = (~self._finished).groupby(self.setting).sum().rename("unfinished")
        return _rows(self._by_setting(*columns, unfinished))

    def runs_table(self) -> list[list[Any]]:
        facts = ["study", "folder", "overrides", "seed", *self._fold, "status", "commit", "epochs"]
        return _rows(pd.concat([self.runs[facts], self.results[self.metrics]], axis=1))

    @property
    def _finished(self) -> pd.Series:
        return self.runs.finished.astype(bool)

    def _warnings(self) -> list[str]:
        """Those that every run of a setting has, such as of a split that leaks."""
        shared = [
            each
            for _, runs in self.runs.warnings[self._finished].groupby(self.setting)
            for each in runs.iloc[0]
            if all(each in others for others in runs)
        ]
        return list(dict.fromkeys(shared))

    def _statistics(self, metric: str) -> pd.DataFrame:
        return self.values(metric).groupby(self.setting).agg(["mean", "std"])

    def _by_setting(self, *columns: Any) -> pd.DataFrame:
        counts = self.runs.groupby(self.setting).apply(_counts)
        counts = counts if self._fold else counts.drop(columns="folds")
        return pd.concat([self.settings.groupby(self.setting).first(), counts, *columns], axis=1)

    def _summary(self) -> pd.DataFrame:
        def shown(name: str) -> pd.Series:
            style = next((style for end, style in STYLES.items() if name.endswith(end)), ".4g")
            numbers = self._statistics(name).stack().dropna().map(lambda x: format(x, style))
            return numbers.groupby(level=0).agg(" ± ".join).rename(name)

        return self._by_setting(*map(shown, self.metrics))


def _read(folder: RunFolder) -> tuple[dict[str, Any], dict[str, str], dict[str, float]]:
    """A run's facts, its settings but for the seed and the fold, and if it finished its metrics."""
    groups = {
        name: str(each) for name, each in folder.read_choices().items() if "hydra/" not in name
    }
    settings = groups | dict(flatten(folder.read_config()))
    record, seed = folder.read_record(), settings.pop("seed", None)
    metrics = folder.read_metrics() if record.get("status") == "finished" else {}
    fold, folds = settings.pop("data.fold", "0"), settings.get("data.folds", "None")
    path, here = folder.path, Path.cwd()
    facts = {
        "study": path.parent.name,
        # Relative where it can be, so that a shared report names nobody's home folder.
        "folder": str(path.relative_to(here) if path.is_relative_to(here) else path),
        "overrides": shlex.join(folder.read_overrides()),
        "seed": record.get("seed", seed),
        "fold": None if folds == "None" else fold,
        "folds": folds,
        "status": record.get("status"),
        "reason": record.get("error"),
        "warnings": record.get("warnings", []),
        "finished": bool(metrics),
        "commit": record.get("launches", [{}])[-1].get("commit"),
        "epochs": metrics.get("train/epochs"),
    }
    return facts, {k: v for k, v in settings.items() if not k.startswith("paths.")}, metrics


def with_later_keys(settings: pd.DataFrame, typed: Sequence[str]) -> pd.DataFrame:
    """Where a run lacks a key that others of its `_target_` have off, it is off in that run too.

    So a key from a later release splits no row. One that was added or deleted by hand still does.
    """
    by_hand = [key.lstrip("+~") for key in typed if key.startswith(("+", "~"))]
    filled = settings.copy()
    for key in settings.columns[settings.isna().any()]:
        target = settings.reindex(columns=[f"{key.rpartition('.')[0]}._target_"]).iloc[:, 0]
        off = settings[key].where(settings[key].isin(OFF)).groupby(target, dropna=False)
        lacks = settings[[each for each in settings if is_below(each, [key])]].isna().all(axis=1)
        if not is_below(key, by_hand):
            filled[key] = settings[key].mask(lacks, off.transform("last"))
    return filled


def varying_keys(settings: pd.DataFrame, typed: Sequence[str]) -> list[str]:
    """The keys that tell the settings apart.

    First come the ones that were typed. Others, such as those of an edited YAML file, are added
    only where different settings would otherwise share a row.
    """
    varying = settings.columns[settings.nunique(dropna=False) > 1]
    keys = [key for key in dict.fromkeys(each.lstrip("+~") for each in typed) if key in varying]
    for key in varying.drop(keys):
        if not keys or settings.duplicated([*keys, key]).sum() < settings.duplicated(keys).sum():
            keys.append(key)
    return keys


def _counts(runs: pd.DataFrame) -> pd.Series:
    """The finished runs of a setting, and their seeds and folds.

    A fold says how often it ran if some weigh more in the mean than others.
    """
    done, folds = runs[runs.finished.astype(bool)], runs.folds.iloc[0]
    seeds = " ".join(map(str, sorted(done.seed if folds == "None" else set(done.seed))))
    times = Counter(sorted(done.fold.dropna(), key=_order))
    words = [f"{fold}×{n}" if len(set(times.values())) > 1 else fold for fold, n in times.items()]
    if folds.isdecimal() and len(times) < int(folds):  # any text, in a run that was refused for it
        words.append(f"(only {len(times)} of {folds})")
    return pd.Series({"runs": len(done), "seeds": seeds, "folds": " ".join(words)})


def _order(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return math.inf, value


def _table(frame: pd.DataFrame, text: Any, style: str) -> str:
    header, *rows = (list(map(text, row)) for row in _rows(frame))
    return tabulate(rows, header, style, disable_numparse=True)


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    return [list(frame), *frame.astype(object).to_numpy(na_value=None).tolist()]
