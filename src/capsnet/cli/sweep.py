"""`--multirun`: each job as a run of its own, and the sweep's outcome."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from capsnet.cli.command import fail
from capsnet.core.files import write_atomically
from capsnet.core.quoting import command_line, override
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from capsnet.tasks.metric_names import CLASS_MEANS
from capsnet.training.launch import signals

log = logging.getLogger(__name__)

PROGRAM = [sys.executable, "-m", "capsnet.cli.train"]
COMPARED = "compared.txt"  # in a search's folder: the one metric for all its trials
NAMES = {f"val/{name}": words for name, words in ({"accuracy": "accuracy"} | CLASS_MEANS).items()}
NAMES |= {"val/dice": "Dice", "val/iou": "IoU"}


def run_job(config: DictConfig) -> float | None:
    """Run one job and return the validation metric that is compared, or None if it fails.

    Hydra's Optuna sweeper counts None as a failed trial, whereas NaN ends its search.

    The job gets a fresh process with its own command line. Lightning starts ranks by replaying the
    command line, and the sweep's would start the whole sweep again in each rank.
    """
    hydra = HydraConfig.get()
    folder = RunFolder(hydra.runtime.output_dir)
    flags = {"main": "--config-path", "command-line": "--config-dir"}
    command = [*PROGRAM, f"--config-name={hydra.job.config_name}"]
    command += [
        f"{flags[source.provider]}={source.path}"
        for source in hydra.runtime.config_sources
        if source.provider in flags
    ]
    command += [each for each in hydra.overrides.hydra if each.startswith("hydra.searchpath=")]
    overrides = list(hydra.overrides.task)
    # A sweep refuses a folder that holds runs, so its job finds one only after a requeue.
    if folder.was_started_with(overrides) and folder.has_results:
        command = [*PROGRAM, override("resume", folder.path), "trust_code=true"]
    else:
        command += [*overrides, "hydra.mode=RUN", override("hydra.run.dir", folder.path)]

    code, error = _wait_for(command)
    if code == 0:
        metric = _compared(Path(hydra.sweep.dir))
        value = folder.read_metrics().get(metric)
        if value is None and "n_trials" in hydra.sweeper:
            fail(f"A search compares {metric}, and this run has none. Hold out images.")
        return value
    with suppress(InputError), folder.locked():  # another run's folder stays as it is
        if not folder.config.exists():  # refused before it started, but the report should show it
            folder.save_config(config, hydra, overrides)
        if folder.was_started_with(overrides) and folder.read_record().get("status") != "stopped":
            error = error or folder.read_record().get("error") or f"Exit code {code}"
            folder.update_record(status="failed", error=error)
    log.error(f"Job {hydra.job.num} failed ({' '.join(overrides)}). The sweep goes on.")
    if hydra.job.num + 1 == hydra.sweeper.get("n_trials") and not _finished(folder.path.parent):
        fail("Every trial failed, for the reasons above.")  # Optuna would end in a traceback
    return None


def _compared(sweep: Path) -> str:
    """Not from the job's own config, since a search may vary the monitor too."""
    path = sweep / COMPARED
    return path.read_text(encoding="utf-8") if path.exists() else "val/accuracy"


def _wait_for(command: Sequence[str]) -> tuple[int, str | None]:
    """A job's exit code and its error. On a signal, the job saves and this process exits."""
    if signals.received:  # a launcher's worker may be handed another job
        sys.exit(128 + signals.received)
    # submitit's, which requeues a job that is pre-empted or out of time.
    warning = signals.STOPS.get("SIGUSR2", 0)
    requeue = signal.getsignal(warning) if "SUBMITIT_FOLDER" in os.environ else None
    error, heard = None, set()

    def forward(number: int) -> None:
        heard.add(number)
        signals.pass_on(job, number)

    as_ours = sys.stderr.encoding  # a job chooses it as this process did
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, encoding=as_ours, errors="replace"
    ) as job:
        signals.listen(forward)
        for line in job.stderr or ():  # shown at once, and its message is kept for the report
            sys.stderr.write(line)
            if line.startswith("Error: "):
                error = line.removeprefix("Error: ").strip()
    if warning in heard and callable(requeue):  # only now, since it ends the job
        requeue(warning, None)
    if signals.received:
        sys.exit(128 + signals.received)
    return job.returncode, error


def _finished(sweep: Path) -> list[RunFolder]:
    return [run for run in RunFolder.below(sweep) if run.read_record().get("status") == "finished"]


def _stop_workers(number: int) -> None:
    """Pass a signal on to a parallel launcher's workers, and wait until their jobs have saved."""
    jobs = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "capsnet.cli.train" in process.cmdline():
                jobs.append(process)
            else:
                signals.pass_on(process, number)
    psutil.wait_procs(jobs)
    sys.exit(128 + number)


class SweepOutcome(Callback):
    """Hydra's launchers may run jobs elsewhere, so the outcome is read from the sweep's folder."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(str(config.hydra.sweep.dir))
        if RunFolder.below(folder):
            fail(f"{folder} already holds runs. Choose another hydra.sweep.dir.")
        if "n_trials" in config.hydra.sweeper:
            monitor = OmegaConf.select(config, "callbacks.best.monitor")
            metric = monitor if monitor in NAMES else "val/accuracy"
            write_atomically(folder / COMPARED, metric.encode())
        signals.listen(forward=_stop_workers)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(str(config.hydra.sweep.dir))
        runs = RunFolder.below(folder)
        if (search := folder / "optimization_results.yaml").exists():
            best = OmegaConf.to_container(OmegaConf.load(search))
            assert isinstance(best, dict)
            overrides = [f"{key}={value}" for key, value in best["best_params"].items()]
            print(f"Best validation {NAMES[_compared(folder)]}: {best['best_value']:.2%}")
            print(f"Best overrides: {command_line(*overrides)}")
        report = command_line("capsnet-report", override("input", folder))
        print(f"Tabulate the sweep with: {report}")
        if failed := [run for run in runs if run.read_record().get("status") != "finished"]:
            fail(
                f"{len(failed)} of {len(runs)} jobs failed: "
                + ", ".join(str(run.path) for run in failed)
            )
