"""`capsnet-train`: train a model, then test its best checkpoint."""

import logging
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from capsnet.cli.command import fail, run_command, short_errors
from capsnet.cli.keys import check_added_keys
from capsnet.cli.resume import prepare_resume, resume_command
from capsnet.cli.sweep import run_job
from capsnet.errors import DivergedError
from capsnet.training.launch import signals
from capsnet.training.launch.notices import quieten_lightning
from capsnet.training.launch.process import keep_freed_memory, quick_imports
from capsnet.training.launch.ranks import become_launcher, end_with_parent
from capsnet.training.launch.run_folder import RunFolder

log = logging.getLogger(__name__)


@short_errors
def main() -> None:
    # A sweep and a resume have their own rules for which keys to check.
    run_command(train, "resume" if prepare_resume() else "train", check_keys=False)


def train(config: DictConfig) -> float | None:
    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        return run_job(config)
    started_by_lightning = hydra.job.name.startswith("train_ddp_process")
    if started_by_lightning:
        end_with_parent()
        signals.end_at_once()
    else:
        become_launcher()
        check_added_keys(config, "train")
    folder = RunFolder(config.paths.run_dir)
    if config.resume and len(hydra.overrides.task) == 1 and _is_finished(folder):
        unless = ", unless it stopped early" if config.callbacks.get("early_stopping") else ""
        log.info(f"This run has finished. A larger trainer.max_epochs trains it on{unless}.")
        _summarise(folder, folder.read_metrics())
        return None
    try:
        _train(config, folder)
    except (signals.StoppedError, DivergedError) as error:
        if started_by_lightning:  # on any other exit code, Lightning kills the first rank
            return None
        if isinstance(error, DivergedError):
            raise
        log.info(f"\n{error}, and saved. Continue with:\n  {resume_command(folder)}")
        sys.exit(error.exit_code)
    return None


def _train(config: DictConfig, folder: RunFolder) -> None:
    with quick_imports():  # here, so that --help, a typo and a sweep's parent need not load torch
        from lightning.fabric.utilities.exceptions import MisconfigurationException

        from capsnet.training.run import run

    keep_freed_memory()
    quieten_lightning()
    # The stored config must find the data from any folder and without the environment.
    config.paths.data_dir = _absolute(config.paths.data_dir)
    if config.data.get("path"):
        config.data.path = _absolute(config.data.path)
    try:
        experiment, metrics = run(config)
    except MisconfigurationException as error:
        fail(str(error))
    except RuntimeError as error:
        if str(error).startswith("Early stopping conditioned on"):  # a misspelt monitor
            fail(str(error))
        raise
    if experiment.trainer.is_global_zero:
        if experiment.diagnosis:
            log.warning(experiment.diagnosis)
        _summarise(folder, metrics)


def _absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


def _is_finished(folder: RunFolder) -> bool:
    from capsnet.checkpoint import Checkpoint

    if folder.read_record().get("status") != "finished":
        return False
    Checkpoint.read(folder.last)  # a damaged run should not pass for a finished one
    return True


def _summarise(folder: RunFolder, metrics: Mapping[str, float]) -> None:
    lines = [f"\nTraining time:        {metrics['train/seconds']:.1f} s"]
    if "val/accuracy" in metrics:
        lines.append(f"Validation accuracy:  {metrics['val/accuracy']:.2%}")
    if "test/accuracy" in metrics:
        count = f" on {metrics['test/count']:,} images" if "test/count" in metrics else ""
        lines.append(f"Test accuracy:        {metrics['test/accuracy']:.2%}{count}")
    if "test/object_accuracy" in metrics:
        lines.append(f"  counting objects:   {metrics['test/object_accuracy']:.2%}")
    lines.append(f"Run folder:           {folder.path}")
    if folder.tensorboard.exists():
        # By its path, since `make` runs us from an environment that is not activated.
        program = Path(sys.executable).with_name("tensorboard")
        command = [str(program) if program.exists() else program.name, "--logdir", str(folder.path)]
        lines.append(f"See more:             {shlex.join(command)}")
    log.info("\n".join(lines))


if __name__ == "__main__":
    main()
