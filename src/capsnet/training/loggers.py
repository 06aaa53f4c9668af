"""What differs from one logger to another: settings, figures, and going on after a resume."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from lightning.pytorch.loggers import Logger, MLFlowLogger, TensorBoardLogger, WandbLogger
from PIL import Image

from capsnet.core.internals import add_summary
from capsnet.errors import InputError

if TYPE_CHECKING:
    from capsnet.training.resuming import Start

RUN_KEYS = {"WandbLogger": "id", "MLFlowLogger": "run_id"}  # the argument that names a run
NOT_HYPERPARAMETERS = [
    *("paths", "logger", "resume", "trainer.default_root_dir", "data.data_dir", "data.seed"),
    *("callbacks.best.dirpath", "callbacks.last", "callbacks.dashboard", "callbacks.record"),
    *("callbacks.finetune", "callbacks.seeding"),
]
TEXT = ["devices", "precision", "image_size", "label_column"]  # a number in some runs only


def continuing(settings: Any, start: "Start") -> Any:
    """A logger's settings, with which a resumed run goes on with its curves."""
    if start.resumed is None or not isinstance(settings, dict):
        return settings
    if "purge_step" in settings:  # TensorBoard drops what a killed run logged after its last save
        return settings | {"purge_step": start.resumed.contents["global_step"] + 1}
    kind = str(settings.get("_target_")).rpartition(".")[2]
    run = str(start.folder.read_record().get("logger_runs", {}).get(kind, ""))
    is_name = re.fullmatch(r"[\w-]+", run)  # and no interpolation, in a stranger's folder
    return settings | {RUN_KEYS[kind]: run} if is_name and kind in RUN_KEYS else settings


def open_runs(loggers: list[Logger]) -> None:
    """Start each tracking service's run, or say why it cannot be."""
    for logger in loggers:
        if (kind := type(logger).__name__) in RUN_KEYS:
            try:
                _ = logger.experiment  # type: ignore[attr-defined]
            except Exception as error:  # each service has its own
                raise InputError(f"{kind} cannot start: {error}") from error


def finish_runs(loggers: list[Logger]) -> None:
    """Lightning leaves W&B's run to an exit hook, which may not wait for the last records."""
    for logger in loggers:
        if isinstance(logger, WandbLogger):
            logger.experiment.finish()


def run_names(loggers: list[Logger]) -> dict[str, str]:
    """What each tracking service calls this run, by the kind of logger."""
    kinds = {type(logger).__name__: logger for logger in loggers}
    return {kind: str(logger.version) for kind, logger in kinds.items() if kind in RUN_KEYS}


def log_hyperparameters(logger: Logger, config: Mapping[str, Any], launch: int) -> None:
    values = dict(_flatten(config))
    if isinstance(logger, TensorBoardLogger):
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        # Lightning's log_hyperparams also declares the columns, and TensorBoard believes the first
        # run that does. Left to itself it takes the keys of all runs, those that differ first.
        add_summary(logger.experiment, hparams_pb(values, trial_id=""))
    elif isinstance(logger, MLFlowLogger):  # it refuses to change a value, as a resume may
        old = logger.experiment.get_run(logger.run_id).data.params
        changed = {k: v for k, v in values.items() if old.get(k) != str(v)[:250]}
        again = f"launch_{launch}/"
        logger.log_hyperparams({again * (k in old) + k: v for k, v in changed.items()})
    else:
        logger.log_hyperparams(values)


def log_figure(logger: Any, name: str, png: bytes, step: int) -> None:
    """A logger that takes no images gets nothing."""
    key, picture = f"figures/{name}", Image.open(io.BytesIO(png)).convert("RGB")
    if isinstance(logger, TensorBoardLogger):
        logger.experiment.add_image(key, np.asarray(picture), step, dataformats="HWC")
    elif isinstance(logger, MLFlowLogger):
        logger.experiment.log_image(logger.run_id, picture, artifact_file=f"{key}.png")
    elif isinstance(logger, WandbLogger):
        logger.log_image(key, [picture], step)


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under the name that overrides it.

    TensorBoard hides a run that has a number where another has text. So null is left out, and what
    can be either is always text.
    """
    for key, value in config.items():
        name = f"{prefix}{key}"
        if value is None or key == "_partial_" or name in NOT_HYPERPARAMETERS:
            continue
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        elif key == "_target_":
            yield prefix.rstrip("."), value.rpartition(".")[2]
        else:
            yield name, value if type(value) in (int, float) and key not in TEXT else str(value)
