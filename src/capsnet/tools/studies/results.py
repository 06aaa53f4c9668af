"""The runs that a study asks for. They depend on the record, so a study can stop anywhere."""

import math
import shlex
from collections import defaultdict
from statistics import fmean

from capsnet.tools.studies.record import Curves, Record, Row, StudyRun
from capsnet.tools.studies.study import Study, is_accuracy

QUIET = "test=false callbacks.dashboard.enabled=false"
PATIENCE = 9  # learning rates that may all diverge before a search gives up


class Result:
    """One setting: its search for a learning rate, then its seeds, and their recorded rows."""

    def __init__(self, study: Study, setting: str, record: Record) -> None:
        self.study, self.setting = study, setting
        self.name = setting.rpartition("/")[2]  # without the data set before it
        self.search, self.learning_rate = _search(study, setting, record)
        tuned = f"optimizer.lr={self.learning_rate:g}" if self.learning_rate else ""
        self.seeds, several = [], study.seeds != [0]
        for seed in study.seeds if tuned or not self.search else []:
            overrides = shlex.join(study.overrides_of(setting, tuned, f"seed={seed}" * several))
            folder = f"{study.name}/{setting}" + f"_seed{seed}" * several
            self.seeds.append(StudyRun(study.name, setting, seed, overrides, folder))
        self.rows: list[Row] = []
        self.curves: list[Curves] = []  # of the seeds that have any
        for run in self.seeds:
            if row := record.find(run):
                curves = record.curves_of(run, study.robustness)
                self.curves += [curves] * bool(curves)
                points = {f"{n}@{x:g}": str(y) for n in curves for x, y in curves[n].items()}
                self.rows.append(row | points)

    def values(self, metric: str | None = None, as_error: bool = False) -> list[float]:
        """A figure of each seed that has it, with fractions in per cent."""
        metric = metric or self.study.metric
        scale = 100 if is_score(metric) else 1
        values = [scale * float(row[metric]) for row in self.rows if row.get(metric)]
        return [100 - x for x in values] if as_error and is_accuracy(metric) else values


def is_score(metric: str) -> bool:
    return "@" in metric or metric.endswith(("accuracy", "f1", "auroc", "dice", "iou"))


def results_of(study: Study, record: Record) -> dict[str, Result]:
    """Of the settings that have any. Only rows that the study asks for today count."""
    results = (Result(study, setting, record) for setting in study.settings)
    return {result.setting: result for result in results if result.rows}


def boards_of(study: Study, record: Record) -> dict[str, list[Result]]:
    """A leaderboard's entries for each data set, which is their name's first part. Best first."""
    boards = defaultdict(list)
    for name, result in results_of(study, record).items():
        boards[name.rpartition("/")[0]].append(result)
    for entries in boards.values():
        entries.sort(key=lambda entry: -fmean(entry.values() or [0]))
    return boards


def learning_rate(rung: int) -> float:
    """The ladder …, 0.5, 1, 2, 5, 10, …, on which rung 0 is 1."""
    decade, place = divmod(rung, 3)
    return float(f"{(1, 2, 5)[place]}e{decade}")


def _search(study: Study, setting: str, record: Record) -> tuple[list[StudyRun], float | None]:
    """Try three learning rates, then more for as long as the best is the lowest or the highest."""
    if study.tuning is None:
        return [], None
    start = round(3 * math.log10(study.tuning.start))
    rungs = [start, start - 1, start + 1]  # of two that tie the earlier wins, so the search ends
    while True:
        runs = []
        for value in (f"{learning_rate(rung):g}" for rung in rungs):
            name = f"{study.name}/{setting}/{value}"
            more = study.tuning.overrides, QUIET, f"optimizer.lr={value}"
            words = study.overrides_of(setting, *more)
            runs.append(StudyRun("tuning", name, 0, shlex.join(words), f"tuning/{name}"))
        # A run that diverged has no accuracy.
        scores = [float(row.get("val/accuracy") or 0) for row in map(record.find, runs) if row]
        if len(scores) < len(runs) or (not any(scores) and len(rungs) == PATIENCE):
            return runs, None
        best = rungs[scores.index(max(scores))] if any(scores) else min(rungs)
        if min(rungs) < best < max(rungs):
            return runs, learning_rate(best)
        rungs.append(best - 1 if best == min(rungs) else best + 1)
