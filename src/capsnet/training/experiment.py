"""From a config to the objects of a run."""

import logging
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from hydra.utils import instantiate
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import Logger
from omegaconf import DictConfig, OmegaConf

from capsnet.checkpoint import Checkpoint, Description
from capsnet.data import ImageDataModule
from capsnet.errors import InputError, require_between, require_counts, require_flags
from capsnet.training.callbacks.progress import ProgressBar
from capsnet.training.launch.devices import build_trainer
from capsnet.training.launch.memory import require_room
from capsnet.training.launch.run_folder import RunFolder
from capsnet.training.module import CapsuleModule
from capsnet.training.saving import passed_threshold

log = logging.getLogger(__name__)

# Changing one of these would lose the run's place in its data, or its best score so far.
FIXED_ON_RESUME = [
    "seed",
    "data.seed",
    "data.batch_size",
    "trainer.limit_train_batches",
    "trainer.accumulate_grad_batches",
    "callbacks.best.monitor",
    "callbacks.best.mode",
    "callbacks.early_stopping",
]

COMPILE_MODES = ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]


@dataclass
class Experiment:
    folder: RunFolder
    trainer: Trainer
    data: ImageDataModule
    module: CapsuleModule
    resuming: bool

    @classmethod
    def build(cls, config: DictConfig) -> "Experiment":
        """Build and check everything, and write nothing to the run folder."""
        require_counts(0, seed=config.seed)
        require_between(0, 2**32 - 1, seed=config.seed)
        require_flags(test=config.test)
        if not config.callbacks.get("last"):
            raise InputError("A run needs callbacks.last, which saves it when it is stopped.")
        seed_everything(config.seed, verbose=False)
        folder = RunFolder(config.paths.run_dir)
        last = Checkpoint.read(folder.last) if config.resume else None

        loggers = [_build_logger(each, last) for each in (config.get("logger") or {}).values()]
        callbacks = [instantiate(each) for each in config.callbacks.values() if each is not None]
        if config.trainer.enable_progress_bar:
            callbacks.append(ProgressBar())
        trainer = build_trainer(config.trainer, logger=loggers or False, callbacks=callbacks)
        if last is None and trainer.is_global_zero:
            folder.require_unused()

        data = instantiate(config.data, _convert_="all")
        require_room(config, data, trainer)
        data.check_training(trainer.world_size)
        _require_validation(config.trainer, len(data.splits.train) // data.batch_size)
        module = build_module(config, data)
        _require_monitored(config.callbacks, module)
        if last is not None:
            _require_resumable(last, module)
        return cls(folder, trainer, data, module, resuming=last is not None)

    def fit(self) -> None:
        path = self.folder.last if self.resuming else None
        self.trainer.fit(self.module, datamodule=self.data, ckpt_path=path, weights_only=True)
        stopping = self.trainer.early_stopping_callback
        if stopping is None or stopping.stopping_threshold is None:
            return
        if self.trainer.is_global_zero and not passed_threshold(stopping, self.module):
            log.warning(
                f"{stopping.monitor} never passed {stopping.stopping_threshold}, so this run is "
                "not matched with those that did. Train longer, or choose an easier "
                "callbacks.early_stopping.stopping_threshold."
            )

    def test_best(self, test: bool = True) -> dict[str, float]:
        """Leave the best weights in the model, test them once, and return the run's metrics."""
        trainer, module = self.trainer, self.module
        epochs = (trainer.fit_loop.total_batch_idx + 1) / trainer.num_training_batches
        metrics = {name: value for name, value in module.results.items() if "train/" in name} | {
            "train/seconds": module.stopwatch.seconds,
            "train/steps": trainer.global_step,
            "train/epochs": epochs,
        }
        best = None
        if trainer.is_global_zero and self.folder.best.exists():
            checkpoint = Checkpoint.read(self.folder.best)
            best = checkpoint.weights, checkpoint.contents["results"]
        # Sent to the other ranks, whose machines may not see this folder.
        if best := trainer.strategy.broadcast(best):
            module.model.load_state_dict(best[0])
            module.results = best[1]
        if test:
            trainer.test(module, datamodule=self.data, verbose=False)
        return module.results | metrics


def build_module(config: DictConfig, data: ImageDataModule) -> CapsuleModule:
    loss = instantiate(config.loss)
    resolved = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    if not loss.reconstruction_weight and "decoder" in resolved["model"]:
        resolved["model"]["decoder"] = None
    splits = data.splits
    if resolved["model"].get("background", 0) is None and any(colour := splits.train.background()):
        resolved["model"]["background"] = colour
    description = Description(
        config=resolved,
        image_shape=list(splits.image_shape),
        class_names=list(splits.class_names),
        preparation=splits.preparation,
        fingerprints=torch.cat([splits.train.fingerprints(), splits.val.fingerprints()]),
    )
    model = description.build()
    if loss.reconstruction_weight and getattr(model, "decoder", None) is None:
        raise InputError("A model with no decoder needs loss.reconstruction_weight=0.")
    if config.compile not in (True, False, *COMPILE_MODES):
        raise InputError(
            f"compile={config.compile} is none of true, false, {', '.join(COMPILE_MODES)}."
        )
    if config.compile:  # in place, which unlike torch.compile(model) keeps the state dict's keys
        model.compile(mode=None if config.compile is True else config.compile)

    optimizer = instantiate(config.optimizer, _convert_="all")
    if config.trainer.gradient_clip_val and config.optimizer.get("fused"):
        optimizer = partial(optimizer, fused=False)  # Lightning cannot clip it in mixed precision
    schedule = instantiate(config.schedule)
    endless = config.trainer.max_epochs == config.trainer.max_steps == -1
    try:  # once now, so that a bad value is refused before the run starts
        optimizer(model.parameters())
        schedule(0, math.inf if endless else 1)
    except (TypeError, ValueError) as error:
        raise InputError(f"An optimizer or schedule setting is wrong: {error}") from error
    return CapsuleModule(model, loss, optimizer, schedule, description, config.seed)


def _require_validation(config: DictConfig, batches: int) -> None:
    """Lightning finds this out only once the run has begun to write."""
    interval, limit = config.val_check_interval, config.limit_train_batches
    if limit is not None:
        batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
    if config.check_val_every_n_epoch and isinstance(interval, int) and interval > batches:
        raise InputError(
            f"trainer.val_check_interval={interval} is more than the {batches} batches of an "
            "epoch. Lower it, or set trainer.check_val_every_n_epoch=null."
        )


def _require_monitored(callbacks: DictConfig, module: CapsuleModule) -> None:
    """Lightning would train for an epoch before it missed a loss term."""
    for name, callback in callbacks.items():
        term = str((callback or {}).get("monitor")).removeprefix("val/")
        if term in ("margin", "reconstruction") and term not in module.loss.terms:
            raise InputError(
                f"This run's loss has no {term} term to watch. "
                f"Set callbacks.{name!s}.monitor=val/loss."
            )


def _build_logger(config: DictConfig, last: Checkpoint | None) -> Logger:
    if last is not None and "purge_step" in config:
        # TensorBoard then drops whatever a killed run logged after its last save.
        return instantiate(config, purge_step=last.contents["global_step"] + 1)
    return instantiate(config)


def _require_resumable(last: Checkpoint, module: CapsuleModule) -> None:
    before, now = last.description, module.description
    assert now is not None
    if "optimizer_states" not in last.contents:
        raise InputError(f"{last.path} holds weights alone, so the run cannot go on from it.")
    last.require_fit(module.model)
    if not torch.equal(before.fingerprints, now.fingerprints):
        raise InputError("The training images are not those of this run. Start a new run.")
    for key in FIXED_ON_RESUME:
        old, new = (OmegaConf.select(OmegaConf.create(d.config), key) for d in (before, now))
        if old != new:
            raise InputError(f"A resume cannot change {key} from {old} to {new}. Start a new run.")
    for key in "max_epochs", "max_steps":
        old, new = before.config["trainer"].get(key), now.config["trainer"].get(key)
        reached = last.contents["global_step"] if key == "max_steps" else last.contents["epoch"] + 1
        if new != old and new is not None and 0 <= new < reached:
            raise InputError(f"trainer.{key}={new}, but the run has reached {reached}. Raise it.")
