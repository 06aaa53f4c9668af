"""Building a Trainer whose processes agree with how the job was launched."""

import os
import sys
from functools import partial
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import CheckpointIO, ClusterEnvironment, LayerSync
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from capsnet.core.devices import (
    allow_tf32,
    idle_gpu,
    keep_to_cpu_quota,
    require_usable,
    warn_of_idle_gpu,
)
from capsnet.errors import InputError
from capsnet.training.callbacks import Finetune
from capsnet.training.checkpoint_io import AtomicCheckpointIO
from capsnet.training.launch import slurm
from capsnet.training.sync_batchnorm import SyncInPlace


def make_trainer(
    make: partial[Trainer], callbacks: list[Callback], loggers: list[Logger], tf32: bool | None
) -> Trainer:
    """`make` is `Trainer` with the config's settings."""
    settings, strategy = make.keywords, make.keywords["strategy"]
    _require_gpus(settings["accelerator"], settings["devices"])
    if any(word in str(strategy) for word in ("spawn", "fork", "notebook")):
        raise InputError(f"trainer.strategy={strategy} is not supported. Use ddp.")
    for key, fix in ("logger", "logger=NAME or logger=none"), ("callbacks", "+callbacks.NAME"):
        if key in settings:
            raise InputError(f"trainer.{key} is not read. Use {fix}.")
    has_bar = any(isinstance(each, ProgressBar) for each in callbacks)
    make = partial(
        make,
        logger=loggers or False,
        plugins=_plugins(settings.get("plugins") or [], settings.get("sync_batchnorm")),
        enable_progress_bar=has_bar,
        overfit_batches=settings.get("overfit_batches") or 0.0,
    )
    try:
        trainer = make(callbacks=list(callbacks))
        # A backbone may be frozen for a time, and may keep layers that only its own head used.
        finetunes = any(isinstance(each, Finetune) for each in callbacks)
        if finetunes and trainer.world_size > 1 and strategy in ("auto", "ddp"):
            trainer = make(callbacks=callbacks, strategy="ddp_find_unused_parameters_true")
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise InputError(f"A trainer setting is wrong: {error}") from error
    _require_launched(trainer)
    require_usable(trainer.strategy.root_device, "trainer=cpu")
    on_mps = trainer.strategy.root_device.type == "mps"
    if on_mps and trainer.precision == "16-mixed" and torch.__version__ < "2.8":
        raise InputError("On MPS, 16-mixed needs torch 2.8 or later. Upgrade it, or use 32-true.")
    if trainer.world_size > 1 and not isinstance(
        settings["val_check_interval"], int | float | None
    ):
        raise InputError("Devices keep their own time. Give trainer.val_check_interval in batches.")
    allow_tf32(tf32, trainer.strategy.root_device)
    keep_to_cpu_quota(trainer.num_devices)
    if trainer.world_size > 1 and sys.platform == "win32":
        _connect_as_windows_can()
    return trainer


def _connect_as_windows_can() -> None:
    """torch has no NCCL there, nor a libuv store, which its older releases ask for."""
    torch.distributed.Backend.default_device_backend_map["cuda"] = "gloo"  # Lightning's default
    os.environ.setdefault("USE_LIBUV", "0")


def _plugins(chosen: Any, sync_batchnorm: bool | None) -> list[Any]:
    """The user's, and ours of each kind that they leave out."""
    plugins = list(chosen) if isinstance(chosen, list) else [chosen]
    if not any(isinstance(each, CheckpointIO) for each in plugins):
        plugins.append(AtomicCheckpointIO())
    has_cluster = any(isinstance(each, ClusterEnvironment) for each in plugins)
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect() and not has_cluster:
        plugins.append(_slurm_environment())
    if sync_batchnorm and not any(isinstance(each, LayerSync) for each in plugins):
        plugins.append(SyncInPlace())
    return plugins


def _slurm_environment() -> ClusterEnvironment:
    # Nobody else starts the ranks, and Lightning would wait for them or train on one's data.
    if slurm.started_tasks() == 1:
        return LightningEnvironment()
    try:
        return SLURMEnvironment(auto_requeue=False)  # signals have one owner
    except RuntimeError as error:  # --ntasks, where it needs --ntasks-per-node
        raise InputError(str(error)) from error


def _require_launched(trainer: Trainer) -> None:
    """Refuse to become one of several independent runs that each believe they are alone."""
    launched = 1
    if TorchElasticEnvironment.detect():
        launched = int(os.environ["WORLD_SIZE"])
    elif SLURMEnvironment.detect():
        launched = slurm.started_tasks()
    if launched not in (1, trainer.num_nodes * trainer.num_devices):
        raise InputError(
            f"{launched} processes were launched, but trainer.num_nodes={trainer.num_nodes} and "
            f"trainer.devices={trainer.num_devices}. Set them so that their product is {launched}."
        )
    if launched == 1 and trainer.num_nodes > 1 and slurm.job_id() and "NODE_RANK" not in os.environ:
        raise InputError(
            "This process would wait for the other nodes for ever, since nothing has started "
            "theirs. Put srun before the command, with --ntasks-per-node equal to trainer.devices."
        )
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    try:
        if cluster is not None:
            cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
    except ValueError as error:
        raise InputError(str(error)) from error


def _require_gpus(accelerator: str, devices: object) -> None:
    present = torch.cuda.device_count() or int(torch.backends.mps.is_available())
    on_gpu = accelerator in ("gpu", "cuda", "mps") or (accelerator == "auto" and present)
    if on_gpu and present < (max(devices, 1) if isinstance(devices, int) else 1):
        fix = idle_gpu() or "Ask for fewer, or use trainer.accelerator=cpu."
        raise InputError(
            f"trainer.devices={devices} with trainer.accelerator={accelerator} asks for more GPUs "
            f"than the {present} that torch finds. {fix}"
        )
    if accelerator == "auto":
        warn_of_idle_gpu()
