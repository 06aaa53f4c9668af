"""Training what the record lacks. Each run is a process of its own, and adds its row as it ends."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import psutil

from capsnet.core.cgroups import cpu_quota
from capsnet.core.files import move
from capsnet.core.quoting import path_override
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from capsnet.tools.studies import ROOT
from capsnet.tools.studies.record import Curves, Record, Row, StudyRun
from capsnet.tools.studies.results import Result, results_of
from capsnet.tools.studies.study import Study


@dataclass
class Runner:
    study: Study
    record: Record
    home: Path  # of the run folders
    jobs: int = 1  # runs at a time
    started: datetime = field(default_factory=datetime.now)

    def train(self) -> int:
        """Return how many rows were added. After a failure, the runs under way still end."""
        running: dict[Future[dict[str, float]], StudyRun] = {}
        failures: list[BaseException] = []
        added = 0
        with ThreadPoolExecutor(self.jobs) as pool:
            while True:
                waiting = [run for run in self._missing() if run not in running.values()]
                for run in [] if failures else waiting[: self.jobs - len(running)]:
                    running[pool.submit(self._carry_out, run)] = run
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    run = running.pop(future)
                    if error := future.exception():
                        failures.append(error)
                    else:
                        self._add(run, future.result())
                        added += 1
        if failures:
            raise failures[0]
        for setting in self.study.settings:
            result = Result(self.study, setting, self.record)
            if result.search and not result.learning_rate:
                raise InputError(
                    f"{setting} diverged at every learning rate. Fix it, and add AGAIN=1 (--again)."
                )
        return added

    def add_curves(self) -> int:
        """Run capsnet-robustness on the runs that lack their curves, and return how many."""
        if (keys := self.study.robustness) is None:
            return 0
        runs = [
            run
            for setting in self.study.settings
            for run in Result(self.study, setting, self.record).seeds
            if (row := self.record.find(run)) and row["status"] == "finished"
            if not self.record.curves_of(run, keys)
        ]
        for run in runs:
            folder = RunFolder(self.home / run.folder)
            if folder.read_record().get("recorded_in") != self.record.path.resolve().as_posix():
                raise InputError(
                    f"The curves of {run.folder} need its checkpoint, and {folder.path} is not the "
                    "recorded run. Add AGAIN=1 (--again) to train it."
                )
            print(f"\n{run.folder}: capsnet-robustness {keys}", flush=True)
            output = folder.path / "robustness"
            shutil.rmtree(output, ignore_errors=True)  # what other keys gave
            words = [path_override("ckpt_path", folder.path), path_override("output", output)]
            words += [*shlex.split(keys), "trust_code=true"]
            if not self._succeeds("-m", "capsnet.cli.robustness", *words):
                raise InputError(f"capsnet-robustness failed on {folder.path}.")
            self.record.set_curves(run, keys, _read_curves(output))
        self._require_points()
        return len(runs)

    def forget(self) -> None:
        """Take the study's rows out of the record, and move them and its runs out of the way."""
        self._back_up_record()
        names = [f"{self.study.name}/{setting}" for setting in self.study.settings]
        for name in names:
            # With every learning rate and seed, since the study may ask for others later.
            self._set_aside(self.home / "tuning" / name)
            for folder in list((path := self.home / name).parent.glob("*")):
                if re.fullmatch(rf"{re.escape(path.name)}(_seed\d+)?", folder.name):
                    self._set_aside(folder)

        def is_chosen(row: Row) -> bool:
            is_search = row["study"] == "tuning" and row["setting"].rpartition("/")[0] in names
            return is_search or f"{row['study']}/{row['setting']}" in names

        self.record.update([], drop=is_chosen)

    def _require_points(self) -> None:
        """Or a mistyped column would be left out, and a claim shown as not run."""
        rows = [row for each in results_of(self.study, self.record).values() for row in each.rows]
        points = dict.fromkeys(name for row in rows for name in row if "@" in name)
        for name in self.study.more_metrics():
            if "@" in name and points and name not in points:
                raise InputError(
                    f"studies/{self.study.name}.yaml shows {name}, but its curves have only "
                    f"{', '.join(points)}."
                )

    def _missing(self) -> list[StudyRun]:
        """All that can be named so far. More come once these are in the record."""
        results = [Result(self.study, setting, self.record) for setting in self.study.settings]
        runs = [run for each in results for run in (*each.search, *each.seeds)]
        return [run for run in runs if not self.record.find(run)]

    def _add(self, run: StudyRun, metrics: dict[str, float]) -> None:
        if self.record.key_of(vars(run)) in self.record.rows:
            self._back_up_record()
        self.record.add(run, folder := RunFolder(self.home / run.folder), metrics)
        folder.update_record(recorded_in=self.record.path.resolve().as_posix())

    def _carry_out(self, run: StudyRun) -> dict[str, float]:
        """The run's metrics, or none if it diverged."""
        folder, overrides = RunFolder(self.home / run.folder), shlex.split(run.overrides)
        print(f"\n{run.folder}: python src/train.py {run.overrides}", flush=True)
        earlier = None
        # A run that has given one record its row is no repeat for another.
        is_recorded = "recorded_in" in folder.read_record()
        if folder.last.exists() and folder.was_started_with(overrides) and not is_recorded:
            words = [path_override("resume", folder.path), "trust_code=true"]
        else:
            earlier = self._set_aside(folder.path)
            words = [*overrides, path_override("hydra.run.dir", folder.path)]
        if not self._succeeds(str(ROOT / "src/train.py"), *words):
            if folder.read_record().get("diverged"):
                return {}
            if earlier and not folder.path.exists():  # its overrides were refused
                print(f"Moved {move(earlier, folder.path)} back", flush=True)
            raise InputError(
                f"{run.folder} did not finish. Fix any error above, then repeat the command "
                "without AGAIN=1 (--again) to go on from there."
            )
        metrics = folder.read_metrics()
        if self.study.tuning and run.study == "tuning" and "val/accuracy" not in metrics:
            raise InputError(f"{run.folder} has no validation images to choose a learning rate on.")
        if self.study.familiar and "test/accuracy" in metrics:
            metrics["test/familiar_accuracy"] = self._test_on(self.study.familiar, folder)
        return metrics

    def _test_on(self, data: str, run: RunFolder) -> float:
        scores = RunFolder(run.path / "familiar")
        words = [path_override("ckpt_path", run.path), path_override("hydra.run.dir", scores.path)]
        words += [*shlex.split(data), "trust_code=true"]
        if not (scores.metrics.exists() or self._succeeds("-m", "capsnet.cli.evaluate", *words)):
            raise InputError(f"{run.path} could not be tested on {data}.")
        return scores.read_metrics()["test/accuracy"]

    def _succeeds(self, *arguments: str) -> bool:
        # As for src/train.py, a user's own modules in src/ can be imported.
        paths = [str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        if self.jobs > 1:  # runs that each took every core would slow one another many times over
            cores = min(psutil.cpu_count(logical=False) or 1, cpu_quota() or sys.maxsize)
            environment.setdefault("OMP_NUM_THREADS", str(max(1, cores // self.jobs)))
        output = subprocess.DEVNULL if self.jobs > 1 else None  # train.log has it
        command = [sys.executable, *arguments]
        return not subprocess.run(command, env=environment, stdout=output).returncode

    def _set_aside(self, path: Path) -> Path | None:
        """Where the runs in `path` are now, if it had any."""
        if not (runs := RunFolder.below(path)):
            return None
        for run in runs:
            with run.locked():  # refuses one that is training
                pass
        place = move(path, self._place_for(path.relative_to(self.home)))
        print(f"Moved {path} to {place}", flush=True)
        return place

    def _back_up_record(self) -> None:
        """Once, before the first of its rows is replaced."""
        place = self._place_for(Path(self.record.path.name))
        if self.record.path.exists() and not place.exists():
            shutil.copy(self.record.path, place)
            print(f"Rows of {self.record.path} are replaced. The old ones are in {place}")

    def _place_for(self, replaced: Path) -> Path:
        place = self.home / "replaced" / f"{self.started:%Y-%m-%d_%H-%M-%S_%f}" / replaced
        place.parent.mkdir(parents=True, exist_ok=True)
        return place


def _read_curves(folder: Path) -> Curves:
    curves: Curves = defaultdict(dict)
    for path in sorted(folder.glob("*.csv")):
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
            if path.stem == "robustness":
                curves[row["change"]][float(row["amount"])] = float(row["accuracy"])
            else:
                for share in "success", "undetected", "false_alarms":
                    curves[f"{row['attack']}/{share}"][float(row["epsilon"])] = float(row[share])
    return curves
