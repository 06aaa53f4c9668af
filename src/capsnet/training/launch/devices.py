"""Building a Trainer whose processes agree with how the job was launched."""

import os
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import CheckpointIO, ClusterEnvironment
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from omegaconf import DictConfig

from capsnet.errors import InputError, require_counts
from capsnet.training.checkpoint_io import AtomicCheckpointIO


def build_trainer(config: DictConfig, loggers: list[Logger], callbacks: list[Callback]) -> Trainer:
    _require_gpus(config.accelerator, config.devices)
    require_counts(accumulate_grad_batches=config.accumulate_grad_batches)
    if any(word in str(config.strategy) for word in ("spawn", "fork", "notebook")):
        raise InputError(f"trainer.strategy={config.strategy} is not supported. Use ddp.")
    make = instantiate(config, _partial_=True, _convert_="all")
    settings = make.keywords
    for key, fix in ("logger", "logger=NAME or logger=none"), ("callbacks", "+callbacks.NAME"):
        if key in settings:
            raise InputError(f"trainer.{key} is not read. Use {fix}.")
    has_bar = any(isinstance(each, ProgressBar) for each in callbacks)
    try:
        trainer = make(
            logger=loggers or False,
            callbacks=callbacks,
            plugins=_plugins(settings.get("plugins") or []),
            enable_progress_bar=has_bar,
            overfit_batches=settings.get("overfit_batches") or 0.0,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"A trainer setting is wrong: {error}") from error
    _require_launched(trainer)
    if trainer.world_size > 1 and not isinstance(config.val_check_interval, int | float | None):
        raise InputError("Devices keep their own time. Give trainer.val_check_interval in batches.")
    return trainer


def _plugins(chosen: Any) -> list[Any]:
    """The user's, and ours of each kind that they leave out."""
    plugins = list(chosen) if isinstance(chosen, list) else [chosen]
    if not any(isinstance(each, CheckpointIO) for each in plugins):
        plugins.append(AtomicCheckpointIO())
    has_cluster = any(isinstance(each, ClusterEnvironment) for each in plugins)
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect() and not has_cluster:
        # In a one-task job nobody else starts the ranks, and Lightning would train on one's data.
        alone = int(os.environ["SLURM_NTASKS"]) == 1
        plugins.append(LightningEnvironment() if alone else SLURMEnvironment(auto_requeue=False))
    return plugins


def _require_launched(trainer: Trainer) -> None:
    """Refuse to become one of several independent runs that each believe they are alone."""
    launched = 1
    if TorchElasticEnvironment.detect():
        launched = int(os.environ["WORLD_SIZE"])
    elif SLURMEnvironment.detect():
        launched = int(os.environ["SLURM_NTASKS"])
    if launched not in (1, trainer.num_nodes * trainer.num_devices):
        raise InputError(
            f"{launched} processes were launched, but trainer.num_nodes={trainer.num_nodes} and "
            f"trainer.devices={trainer.num_devices}. Set them so that their product is {launched}."
        )


def _require_gpus(accelerator: str, devices: object) -> None:
    present = torch.cuda.device_count() or int(torch.backends.mps.is_available())
    on_gpu = accelerator in ("gpu", "cuda", "mps") or (accelerator == "auto" and present)
    if on_gpu and present < (max(devices, 1) if isinstance(devices, int) else 1):
        raise InputError(
            f"trainer.devices={devices} with trainer.accelerator={accelerator} asks for more GPUs "
            f"than the {present} that torch finds. Ask for fewer, or use trainer.accelerator=cpu."
        )
