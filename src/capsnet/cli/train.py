"""`capsnet-train`: from the command line to `capsnet.training.train`, which does the work."""

import logging
import shutil
import sys
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from capsnet.cli.command import entry_point, read_command_line, start_hydra
from capsnet.cli.keys import check_added_keys
from capsnet.cli.resume import resume_command, resume_if_requeued, resuming
from capsnet.cli.sweep import run_job
from capsnet.core.process import keep_freed_memory, quick_imports
from capsnet.core.quoting import command_line
from capsnet.errors import DivergedError
from capsnet.runs.folder import RunFolder
from capsnet.tasks.metric_names import OVERALL, OVERLAP, describe
from capsnet.training.launch import signals, slurm
from capsnet.training.launch.notices import quieten_lightning
from capsnet.training.launch.ranks import become_launcher, end_with_parent

log = logging.getLogger(__name__)


@entry_point
def main() -> None:
    """Have Hydra compose conf/train.yaml, or under resume= a run's stored config, for `run`."""
    _name_the_program()
    flags, overrides = read_command_line()
    resumed = resuming(flags, overrides)
    start_hydra(run, "resume" if resumed else "train", flags, resumed or overrides)


def _name_the_program() -> None:
    """Lightning starts a rank with `python -m NAME`, where NAME is that of the main module.

    Windows' `capsnet-train.exe` is a zip archive, whose module has no name to be found by.
    """
    program = sys.modules["__main__"]
    if program.__spec__ and program.__spec__.name == "__main__":
        program.__spec__ = __spec__


def run(config: DictConfig) -> float | None:
    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:  # each job comes back here, in a process of its own
        return run_job(config)
    if other_rank := hydra.job.name.startswith("train_ddp_process"):  # Lightning has started it
        end_with_parent()
        signals.end_at_once()
    else:
        become_launcher()
        check_added_keys(config, "train")
    _make_paths_absolute(config)
    resume_if_requeued(config)
    folder = RunFolder(config.paths.run_dir)
    if config.resume and not folder.changed_keys(config) and _is_finished(folder):
        unless = ", unless it stopped early" if config.callbacks.get("early_stopping") else ""
        log.info(f"This run has finished. A larger trainer.max_epochs trains it on{unless}.")
        _summarise(folder)
        return None

    with quick_imports():  # here, so that --help, a typo and a sweep's parent need not load torch
        from lightning.pytorch.utilities import rank_zero_only

        from capsnet.training.train import train

    keep_freed_memory()
    quieten_lightning()
    try:
        train(config)
    except (signals.StoppedError, DivergedError) as error:
        if other_rank:  # on any other exit code, Lightning kills the first rank
            return None
        if isinstance(error, DivergedError):
            raise
        rank_zero_only(_say_how_to_go_on)(error, folder)  # only it knows the folder
        sys.exit(error.exit_code)
    return rank_zero_only(_summarise)(folder)


def _say_how_to_go_on(stop: signals.StoppedError, folder: RunFolder) -> None:
    log.info(f"\n{stop}, and saved. Continue with:\n  {resume_command(folder)}")
    if stop.name == "SIGUSR1":  # as in Lightning
        slurm.requeue()


def _make_paths_absolute(config: DictConfig) -> None:
    """The stored config must find these from any folder, and without the environment."""
    for node, key in (config.paths, "data_dir"), (config.data, "path"), (config, "ckpt_path"):
        if node.get(key):
            node[key] = str(Path(str(node[key])).expanduser().absolute())
    store = str(OmegaConf.select(config, "logger.mlflow.tracking_uri"))
    if store.startswith(local := "sqlite:///"):
        config.logger.mlflow.tracking_uri = f"{local}{Path(store.removeprefix(local)).absolute()}"


def _is_finished(folder: RunFolder) -> bool:
    from capsnet.runs.checkpoint import Checkpoint

    if folder.read_record().get("status") != "finished":
        return False
    for path in folder.last, folder.path:  # a damaged run should not pass for a finished one
        Checkpoint.read(path)
    return True


def _summarise(folder: RunFolder) -> None:
    metrics, noun = folder.read_metrics(), folder.read_record().get("examples", "images")
    lines = [f"\nTraining time:        {metrics['train/seconds']:.1f} s"]
    stage = "test/" if "test/accuracy" in metrics else "val/"
    count = f" on {metrics['test/count']:,} {noun}" if "test/count" in metrics else ""
    for label, text, end in [
        ("Validation accuracy:", describe(metrics, "val/", {"accuracy": ""}), ""),
        ("Test accuracy:", describe(metrics, "test/", {"accuracy": ""}), count),
        ("  counting objects:", describe(metrics, "test/", {"object_accuracy": ""}), ""),
        ("  mean over classes:", describe(metrics, stage), ""),
        ("  overall:", describe(metrics, "test/", OVERALL), ""),
        ("  calibration error:", describe(metrics, "test/", {"ece": ""}), ""),
        ("Validation:", describe(metrics, "val/", OVERLAP), ""),
        ("Test:", describe(metrics, "test/", OVERLAP), count),
    ]:
        lines += [f"{label:22}{text.strip()}{end}"] * bool(text)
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
