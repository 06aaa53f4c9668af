"""From the config to objects. Each function makes one part of a run, in the order of train.py."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from hydra.utils import instantiate
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger
from omegaconf import DictConfig, OmegaConf
from torch import nn

from capsnet.data import ImageDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Description
from capsnet.runs.provenance import code_digests
from capsnet.training import callbacks as ours
from capsnet.training.callbacks.monitors import mode_of
from capsnet.training.class_weights import class_weights
from capsnet.training.contracts import require_loss
from capsnet.training.description import describe_data
from capsnet.training.launch.trainer import make_trainer
from capsnet.training.loggers import continuing
from capsnet.training.module import CapsuleModule
from capsnet.training.resuming import Start

T = TypeVar("T")
NEEDED = {
    "signals": ours.StopSignals,
    "stopwatch": ours.Stopwatch,
    "record": ours.RunRecord,
    "resume": ours.ExactResume,
    "last": ours.LastCheckpoint,
}


def data(config: DictConfig, start: Start | None = None) -> ImageDataModule:
    """It reads its images when they are first needed."""
    built = _build("data", _plain(config.data), ImageDataModule)
    if start is not None:
        start.restore_data(built, config)
    return built


def loss(config: DictConfig, data: ImageDataModule) -> nn.Module:
    settings = _plain(config.loss)
    # A loss is asked about class weights only if there are any, since a user's may lack them.
    if (given := settings.pop("class_weights", None)) is not None:
        settings["class_weights"] = class_weights(given, data)
    require_loss(built := instantiate(settings))
    return built


def callbacks(config: DictConfig, loss: Any) -> list[Callback]:
    built = {}
    for name, settings in _plain(config.callbacks).items():
        if isinstance(settings, dict):
            settings |= mode_of(settings, loss.terms)
        if name == "finetune" and settings:
            settings.pop("pretrained", None)  # `initialize` reads it
        if settings is not None:
            built[name] = _build(f"callbacks.{name}", settings, Callback)
    for name, kind in NEEDED.items():
        if not isinstance(built.get(name), kind):
            raise InputError(f"A run needs callbacks.{name}, as in conf/callbacks/default.yaml.")
    bars = [each for each in built.values() if isinstance(each, ProgressBar)]
    if len(bars) > 1 or not (config.trainer.enable_progress_bar and sys.stdout.isatty()):
        built.pop("progress_bar", None)
    return list(built.values())


def loggers(config: DictConfig, start: Start) -> list[Logger]:
    return [
        _build(f"logger.{name}", continuing(settings, start), Logger)  # type: ignore[type-abstract]
        for name, settings in _plain(config.get("logger") or DictConfig({})).items()
    ]


def trainer(config: DictConfig, callbacks: list[Callback], loggers: list[Logger]) -> Trainer:
    make = instantiate(config.trainer, _partial_=True, _convert_="all")
    return make_trainer(make, callbacks, loggers, config.tf32)


def model(
    config: DictConfig, data: ImageDataModule, loss: Any, start: Start | None = None
) -> tuple[nn.Module, Description]:
    """The model, and what a checkpoint needs to build it again. Its sizes come from the data."""
    description = describe_data(data, _plain(config))
    settings = description.config["model"]
    sizes = {"image_shape": description.image_shape, "num_classes": len(description.class_names)}
    for key, size in sizes.items():
        if settings.get(key, size) not in (size, None):
            raise InputError(f"model.{key} comes from the data, which gives {size}. Leave it out.")
    if not loss.reconstruction_weight and "decoder" in settings:
        settings["decoder"] = None
    # Weights that go on must see their images as before. Other runs subtract the data's median.
    before = start and start.fixed_input(description.input)
    if before and "normalize" in before.preparation:
        description.preparation["normalize"] = before.preparation["normalize"]
    if settings.get("background", 0) is None:
        colour = (
            before.config["model"].get("background") if before else data.splits.train.background()
        )
        settings["background"] = colour if np.any(colour) else None
    built = description.build()
    if config.compile:  # in place, which unlike torch.compile(model) keeps the state dict's keys
        built.compile(mode=None if config.compile is True else config.compile)
    return built, replace(description, code=code_digests(built))


def module(
    config: DictConfig, model: nn.Module, loss: Any, description: Description, trainer: Trainer
) -> CapsuleModule:
    optimizer = instantiate(config.optimizer, _convert_="all")
    # Lightning cannot clip a fused optimiser, and on MPS that ignores fp16's gradient scaler.
    scaled = trainer.strategy.root_device.type == "mps" and trainer.precision == "16-mixed"
    if config.optimizer.get("fused") and (trainer.gradient_clip_val or scaled):
        optimizer = partial(optimizer, fused=None)  # False would turn off foreach too
    parts = {"optimizer": optimizer, "schedule": instantiate(config.schedule)}
    # Partial, since `instantiate` would turn the description into a config.
    make = instantiate(config.module, _partial_=True, _convert_="all")
    try:
        built = make(model=model, loss=loss, description=description, **parts)
    except TypeError as error:
        raise InputError(f"A module setting is wrong: {error}") from error
    if not isinstance(built, CapsuleModule):
        raise InputError("module._target_ must name a subclass of capsnet.training.CapsuleModule.")
    return built


def _plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True)


def _build(key: str, settings: object, kind: type[T]) -> T:
    named = isinstance(settings, dict) and "_target_" in settings
    built = instantiate(settings, _convert_="all") if named else None
    if not isinstance(built, kind):
        raise InputError(f"{key} needs a _target_ that names a subclass of {kind.__name__}.")
    return built
