"""`capsnet-train`: train a model, then test its best checkpoint."""

import logging
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from capsnet.cli.command import fail, run_command, short_errors
from capsnet.cli.keys import check_added_keys
from capsnet.cli.resume import prepare_resume, resume_command, resume_if_requeued
from capsnet.cli.sweep import run_job
from capsnet.core.process import keep_freed_memory, quick_imports
from capsnet.core.quoting import command_line
from capsnet.errors import DivergedError
from capsnet.runs.folder import RunFolder
from capsnet.tasks.metric_names import describe_class_means
from capsnet.training.launch import signals, slurm
from capsnet.training.launch.notices import quieten_lightning
from capsnet.training.launch.ranks import become_launcher, end_with_parent
from capsnet.training.launch.streams import outlive_readers

log = logging.getLogger(__name__)


@short_errors
def main() -> None:
    outlive_readers()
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
    # The stored config must find the data from any folder and without the environment.
    config.paths.data_dir = _absolute(config.paths.data_dir)
    if config.data.get("path"):
        config.data.path = _absolute(config.data.path)
    resume_if_requeued(config)
    folder = RunFolder(config.paths.run_dir)
    if config.resume and not folder.changed_keys(config) and _is_finished(folder):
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
        from lightning.pytorch.utilities import rank_zero_only

        rank_zero_only(_say_how_to_go_on)(error, folder)  # only it knows the folder
        sys.exit(error.exit_code)
    return None


def _train(config: DictConfig, folder: RunFolder) -> None:
    with quick_imports():  # here, so that --help, a typo and a sweep's parent need not load torch
        from lightning.fabric.utilities.exceptions import MisconfigurationException

        from capsnet.training.run import run

    keep_freed_memory()
    quieten_lightning()
    try:
        experiment, metrics = run(config)
    except MisconfigurationException as error:
        fail(str(error))
    if experiment.trainer.is_global_zero:
        _summarise(folder, metrics)


def _say_how_to_go_on(stop: signals.StoppedError, folder: RunFolder) -> None:
    log.info(f"\n{stop}, and saved. Continue with:\n  {resume_command(folder)}")
    if stop.name == "SIGUSR1":  # as in Lightning
        slurm.requeue()


def _absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


def _is_finished(folder: RunFolder) -> bool:
    from capsnet.runs.checkpoint import Checkpoint

    if folder.read_record().get("status") != "finished":
        return False
    for path in folder.last, folder.path:  # a damaged run should not pass for a finished one
        Checkpoint.read(path)
    return True


def _summarise(folder: RunFolder, metrics: Mapping[str, float]) -> None:
    lines = [f"\nTraining time:        {metrics['train/seconds']:.1f} s"]
    if "val/accuracy" in metrics:
        lines.append(f"Validation accuracy:  {metrics['val/accuracy']:.2%}")
    if "test/accuracy" not in metrics and (means := describe_class_means(metrics, "val/")):
        lines.append(f"  mean over classes:  {means}")
    if "test/accuracy" in metrics:
        count = f" on {metrics['test/count']:,} images" if "test/count" in metrics else ""
        lines.append(f"Test accuracy:        {metrics['test/accuracy']:.2%}{count}")
    if "test/object_accuracy" in metrics:
        lines.append(f"  counting objects:   {metrics['test/object_accuracy']:.2%}")
    if means := describe_class_means(metrics, "test/"):
        lines.append(f"  mean over classes:  {means}")
    lines.append(f"Run folder:           {folder.path}")
    if folder.tensorboard.exists():
        # By its path, since `make` runs us from an environment that is not activated.
        program = shutil.which("tensorboard", path=Path(sys.executable).parent) or "tensorboard"
        lines.append(f"See more:             {command_line(program, '--logdir', str(folder.path))}")
    log.info("\n".join(lines))
    for warning in folder.read_record().get("warnings", []):
        log.warning(f"Warning: {warning}")


if __name__ == "__main__":
    main()
