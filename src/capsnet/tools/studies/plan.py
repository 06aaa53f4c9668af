"""The runs that a study asks for. They follow from the record, so a study can stop anywhere."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from capsnet.tools.studies.record import Record, Row, Run, number
from capsnet.tools.studies.study import Study

QUIET = "test=false callbacks.dashboard.enabled=false"
PATIENCE = 9  # learning rates that may all diverge before a search gives up


@dataclass(frozen=True)
class Plan:
    """One setting's search for a learning rate, and once that has ended, its seeds."""

    search: list[Run]
    learning_rate: float | None
    seeds: list[Run]

    @classmethod
    def of(cls, study: Study, setting: str, record: Record) -> "Plan":
        search, chosen = _search(study, setting, record)
        if search and chosen is None:
            return cls(search, None, [])
        tuned = f"optimizer.lr={chosen:g}" if chosen else ""
        return cls(search, chosen, _seeds_of(study, setting, tuned))

    def rows(self, record: Record) -> list[Row]:
        return [row for row in map(record.find, self.seeds) if row]


def _seeds_of(study: Study, setting: str, tuned: str) -> list[Run]:
    runs, several = [], study.seeds != [0]
    for seed in study.seeds:
        overrides = study.overrides_of(setting, tuned, f"seed={seed}" * several)
        folder = f"{study.name}/{setting}" + f"_seed{seed}" * several
        runs.append(Run(study.name, setting, seed, overrides, folder))
    return runs


def folders_of(setting: Path) -> list[Path]:
    """The folders on disk that `_seeds_of` named for a setting, whatever the seeds were."""
    named = re.compile(re.escape(setting.name) + r"(_seed\d+)?")
    return [path for path in setting.parent.glob("*") if named.fullmatch(path.name)]


def runs_of(study: Study, record: Record) -> list[Run]:
    """All that can be named so far. More follow when these are in the record."""
    plans = [Plan.of(study, setting, record) for setting in study.settings]
    return [run for plan in plans for run in (*plan.search, *plan.seeds)]


def learning_rate(rung: int) -> float:
    """The ladder …, 0.5, 1, 2, 5, 10, …, on which rung 0 is 1."""
    decade, place = divmod(rung, 3)
    return float(f"{(1, 2, 5)[place]}e{decade}")


def _search(study: Study, setting: str, record: Record) -> tuple[list[Run], float | None]:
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
            runs.append(
                Run("tuning", name, 0, study.overrides_of(setting, *more), f"tuning/{name}")
            )
        rows = [row for row in map(record.find, runs) if row]
        if len(rows) < len(runs):
            return runs, None
        scores = [number(row, "val/accuracy") or 0 for row in rows]  # none, if it diverged
        best = rungs[scores.index(max(scores))] if any(scores) else min(rungs)
        if not any(scores) and len(rungs) == PATIENCE:
            return runs, None
        if min(rungs) < best < max(rungs):
            return runs, learning_rate(best)
        rungs.append(best - 1 if best == min(rungs) else best + 1)
