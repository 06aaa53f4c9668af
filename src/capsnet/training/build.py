"""From a config to objects: the data, the module, the callbacks and the loggers."""

import logging
import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from hydra.utils import instantiate
from lightning import Callback
from lightning.pytorch import callbacks as lightning
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.seed import isolate_rng
from omegaconf import DictConfig, OmegaConf, open_dict
from torch.nn.modules.batchnorm import _BatchNorm

from capsnet.checkpoint import Checkpoint, Description
from capsnet.data import ImageDataModule
from capsnet.errors import InputError
from capsnet.models.running import can_decode
from capsnet.runs.stored_split import digests_by_split
from capsnet.training.callbacks.defaults import lacking
from capsnet.training.callbacks.final_validation import FinalValidation
from capsnet.training.callbacks.finetune import Finetune
from capsnet.training.callbacks.health import HealthCheck
from capsnet.training.callbacks.monitors import mode_for
from capsnet.training.callbacks.progress import EpochLines, ProgressBar
from capsnet.training.callbacks.record import Record
from capsnet.training.callbacks.stop_signals import StopSignals
from capsnet.training.class_weights import class_weights
from capsnet.training.contracts import require_loss
from capsnet.training.module import CapsuleModule

log = logging.getLogger(__name__)
T = TypeVar("T")

COMPILE_MODES = ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]
DEFAULT_MODULE = {"_target_": "capsnet.training.CapsuleModule"}  # for configs that name none
WATCHERS = (".EarlyStopping", ".ModelCheckpoint", ".BestCheckpoint")


def build_data(config: DictConfig) -> ImageDataModule:
    return _build("data", config.data, ImageDataModule)


def build_module(config: DictConfig, data: ImageDataModule, on_mps: bool = False) -> CapsuleModule:
    require_loss(loss := _build_loss(config, class_weights(config.loss, data)))
    description = _describe(config, data, decoder=bool(loss.reconstruction_weight))
    model = description.build()
    for kind in map(type, model.modules()) if config.trainer.get("sync_batchnorm") else ():
        # Lightning would put torch's layer in its place, and so lose the activation in timm's.
        if issubclass(kind, _BatchNorm) and not kind.__module__.startswith("torch."):
            raise InputError(f"trainer.sync_batchnorm would break {kind.__name__}. Set it false.")
    if config.compile not in (True, False, *COMPILE_MODES):
        raise InputError(
            f"compile={config.compile} is none of true, false, {', '.join(COMPILE_MODES)}."
        )
    if config.compile:  # in place, which unlike torch.compile(model) keeps the state dict's keys
        model.compile(mode=None if config.compile is True else config.compile)

    optimizer = instantiate(config.optimizer, _convert_="all")
    # Lightning cannot clip a fused optimiser, and on MPS that ignores fp16's gradient scaler.
    scaled = on_mps and str(config.trainer.precision) in ("16", "16-mixed")
    if config.optimizer.get("fused") and (config.trainer.gradient_clip_val or scaled):
        optimizer = partial(optimizer, fused=None)  # False would turn off foreach too
    schedule = instantiate(config.schedule)
    endless = config.trainer.max_epochs == config.trainer.max_steps == -1
    try:  # once now, so that a bad value is refused before the run starts
        optimizer(model.parameters())
        schedule(0, math.inf if endless else 1)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"An optimizer or schedule setting is wrong: {error}") from error

    # Not through `instantiate`, which would turn the description into a config.
    make = instantiate(config.get("module", DEFAULT_MODULE), _partial_=True, _convert_="all")
    parts = {"optimizer": optimizer, "schedule": schedule, "description": description}
    try:
        module = make(model=model, loss=loss, seed=config.seed, **parts)
    except TypeError as error:
        raise InputError(f"A module setting is wrong: {error}") from error
    if not isinstance(module, CapsuleModule):
        raise InputError("module._target_ must name a subclass of capsnet.training.CapsuleModule.")
    if type(module).forward is not CapsuleModule.forward:
        raise InputError(
            f"{type(module).__name__}.forward would be lost: a checkpoint rebuilds the model "
            "alone, for capsnet.load and the other commands. Put that code in the model's forward."
        )
    if can_decode(model) and not loss.reconstruction_weight:
        log.warning(
            f"{type(model).__name__} has a decoder that this loss does not train, so its "
            "reconstructions will be noise. Give the model a `decoder` setting that may be None."
        )
    return module


def build_callbacks(config: DictConfig) -> list[Callback]:
    """The config's, among those that every run has."""
    chosen = {name: each for name, each in config.callbacks.items() if each is not None}
    callbacks = [
        _build(f"callbacks.{name!s}", each, Callback, **_mode(each, config))
        for name, each in chosen.items()
    ]
    has_bar = any(isinstance(each, lightning.ProgressBar) for each in callbacks)
    if config.trainer.enable_progress_bar and sys.stdout.isatty() and not has_bar:
        callbacks.append(ProgressBar())
    callbacks.insert(list(chosen).index("last"), FinalValidation())
    ours = [Record(after_fit=True), HealthCheck(), EpochLines()]
    return [*_finetuning(config), StopSignals(), *callbacks, *lacking(ours, callbacks)]


def _finetuning(config: DictConfig) -> list[Callback]:
    if config.get("finetune") is None:
        return []
    if not isinstance(config.finetune, DictConfig) or "_target_" not in config.finetune:
        raise InputError(
            "finetune comes with model=backbone. Set its keys, as finetune.frozen=true."
        )
    settings = config.finetune.copy()
    with open_dict(settings):
        settings.pop("pretrained", None)  # which is read before there is a trainer
    return [_build("finetune", settings, Finetune)]


def build_loggers(config: DictConfig, start: Checkpoint | None) -> list[Logger]:
    loggers = []
    for name, each in (config.get("logger") or {}).items():
        purge = {}
        if start is not None and isinstance(each, DictConfig) and "purge_step" in each:
            # TensorBoard then drops whatever a killed run logged after its last save.
            purge = {"purge_step": start.contents["global_step"] + 1}
        loggers.append(_build(f"logger.{name}", each, Logger, **purge))  # type: ignore[type-abstract]
    return loggers


def _mode(callback: object, config: DictConfig) -> dict[str, str]:
    """Which way is better, for a callback that watches a metric. Lightning assumes the lower."""
    if not (isinstance(callback, DictConfig) and callback.get("monitor")):
        return {}
    if "mode" not in callback and not str(callback.get("_target_")).endswith(WATCHERS):
        return {}
    return {"mode": mode_for(str(callback.monitor), callback.get("mode"), _loss_terms(config))}


def _build_loss(config: DictConfig, weights: list[float] | None = None) -> Any:
    """A loss is asked about class weights only if there are any, since a user's may lack them."""
    settings = cast(dict[str, Any], OmegaConf.to_container(config.loss, resolve=True))
    settings.pop("class_weights", None)
    return instantiate(settings, **({} if weights is None else {"class_weights": weights}))


def _loss_terms(config: DictConfig) -> Iterator[str]:
    """Only if asked for, since a loss may be slow to build, or draw random numbers."""
    with isolate_rng(include_cuda=False):
        loss = _build_loss(config)
    yield from getattr(loss, "terms", ())


def _build(key: str, node: object, kind: type[T], **options: Any) -> T:
    named = isinstance(node, DictConfig) and "_target_" in node
    built = instantiate(node, **options, _convert_="all") if named else None
    if not isinstance(built, kind):
        raise InputError(f"{key} needs a _target_ that names a subclass of {kind.__name__}.")
    return built


def _describe(config: DictConfig, data: ImageDataModule, decoder: bool) -> Description:
    resolved = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    model, splits = resolved["model"], data.splits
    sizes = {"image_shape": list(splits.image_shape), "num_classes": len(splits.class_names)}
    for key, size in sizes.items():
        if model.get(key, size) not in (size, None):
            raise InputError(f"model.{key} comes from the data, which gives {size}. Leave it out.")
    if not decoder and "decoder" in model:
        model["decoder"] = None
    if model.get("background", 0) is None and any(colour := splits.train.background()):
        model["background"] = colour
    digests = digests_by_split(data.stored or data.manifest)
    for name, each in data.fingerprints.items():
        digests[name] = each if each.equal(digests[name]) else digests[name]  # then saved once
    return Description(
        config=resolved,
        image_shape=list(splits.image_shape),
        class_names=list(splits.class_names),
        preparation=splits.preparation | ({"fill": data.fill()} if np.any(data.fill()) else {}),
        fingerprints=data.fingerprints,
        digests=digests,
        inherited=dict(data.inherited),
    )
