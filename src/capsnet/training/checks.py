"""Refusing a run whose parts do not fit together, before it writes anything."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import callbacks as lightning
from omegaconf import DictConfig

from capsnet.core.inputs import as_input
from capsnet.data import ImageDataModule, Splits
from capsnet.errors import InputError
from capsnet.models.running import can_decode, infer
from capsnet.tasks.task import MULTILABEL
from capsnet.training.callbacks import BestCheckpoint, Finetune
from capsnet.training.description import require_plain_forward
from capsnet.training.sync_batchnorm import synced_kinds

log = logging.getLogger(__name__)

SCRIPT = "use it with CapsuleModule in a script of your own"
REFUSED = {
    lightning.StochasticWeightAveraging: (
        "it averages after the last validation, so best.ckpt would never hold the average. "
        "Use WeightAveraging or EMAWeightAveraging, as callbacks=ema does"
    ),
    lightning.LearningRateFinder: (
        "the stored config would name a learning rate that the run did not use. "
        f"Sweep with -m optimizer.lr=3e-4,1e-3,3e-3, or {SCRIPT}"
    ),
    lightning.BatchSizeFinder: (
        "the stored config would name a batch size that the run did not use. "
        f"Set data.batch_size, or {SCRIPT}"
    ),
    lightning.ModelPruning: (
        "checkpoints keep no pruning masks, so the run could not be resumed or scored. "
        f"Prune the model from capsnet.load, or {SCRIPT}"
    ),
    lightning.BasePredictionWriter: f"training never predicts. Run capsnet-predict, or {SCRIPT}",
}


def require_trainable(trainer: Any, module: Any, data: ImageDataModule, config: DictConfig) -> None:
    data.check_training(trainer.world_size)
    if config.test and data.inherited and not len(data.splits.test):
        raise InputError(
            "init_from's model was trained or validated on every test image, so they cannot score "
            "this one. Choose other data=, or set test=false."
        )
    _require_interval(config.trainer, data.epoch_size // data.batch_size)
    if not len(data.splits.val):
        trainer.limit_val_batches = 0
    for callback in trainer.callbacks:
        _require_usable(callback, module, validates=bool(len(data.splits.val)))

    norms = synced_kinds(module) if config.trainer.sync_batchnorm else None
    if norms and trainer.world_size > 1 and trainer.strategy.root_device.type == "cpu":
        raise InputError("torch synchronises batch norm only on GPUs. Drop trainer.sync_batchnorm.")
    require_plain_forward(module)
    _require_independent_scores(module.model, data.splits)
    try:
        module.make_optimizer(module.parameters())
        module.schedule(0, math.inf if trainer.max_epochs == trainer.max_steps == -1 else 1)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"An optimizer or schedule setting is wrong: {error}") from error
    if can_decode(module.model) and not module.loss.reconstruction_weight:
        log.warning(
            f"{type(module.model).__name__} has a decoder that this loss does not train, so its "
            "reconstructions will be noise. Give the model a `decoder` setting that may be None."
        )


def _require_independent_scores(model: Any, splits: Splits) -> None:
    if splits.task is MULTILABEL:
        scores = infer(deepcopy(model).eval(), [as_input(splits.train.images[:4])]).scores
        if (scores.sum(dim=1) - 1).abs().max() < 1e-5:
            raise InputError(
                f"The scores of {type(model).__name__} add up to 1, so it cannot give several "
                "labels. End it in a sigmoid, or use model=linear_head."
            )


def _require_interval(config: DictConfig, batches: int) -> None:
    """Lightning finds this out only once the run has begun to write."""
    interval, limit = config.val_check_interval, config.limit_train_batches
    if limit is not None:
        batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
    if config.check_val_every_n_epoch and isinstance(interval, int) and interval > batches:
        raise InputError(
            f"trainer.val_check_interval={interval} is more than the {batches} batches of an "
            "epoch. Lower it, or set trainer.check_val_every_n_epoch=null."
        )


def _require_usable(callback: Any, module: Any, validates: bool) -> None:
    name, monitor = type(callback).__name__, str(getattr(callback, "monitor", None))
    for kind, reason in REFUSED.items():
        if isinstance(callback, kind):
            raise InputError(f"{name} does not suit this command: {reason}.")
    if type(callback) in (lightning.BaseFinetuning, lightning.ProgressBar):
        raise InputError(f"{name} does nothing by itself. Name a subclass of it.")
    if isinstance(callback, lightning.BackboneFinetuning) and not hasattr(module, "backbone"):
        raise InputError(
            f"{name} needs a `backbone` attribute, which {type(module).__name__} lacks. Add "
            "one in a subclass and name that with module._target_=, or subclass BaseFinetuning."
        )
    if isinstance(callback, Finetune):
        callback.kept(module.model)  # refuses what does not fit the backbone
    if monitor.startswith("val/") and not validates and not isinstance(callback, BestCheckpoint):
        raise InputError(
            f"{name} watches {monitor}, and the data has no validation images. "
            "Hold some out, or leave that callback out."
        )
    # Any other name waits for the first validation, since edited code may log anything.
    term, terms = monitor.removeprefix("val/"), module.loss.terms
    if term in ("margin", "spread", "reconstruction") and term not in terms:
        raise _not_logged(callback, [f"val/{each}" for each in ("accuracy", *terms)])


def _not_logged(callback: Any, known: list[str]) -> InputError:
    return InputError(
        f"{type(callback).__name__} watches {callback.monitor}, which this run does not log. "
        f"Set its monitor= to one of {', '.join(known)}."
    )


@contextmanager
def explaining_failures(trainer: Any) -> Iterator[None]:
    """Turn the mistakes that show only during the fit into short errors."""
    try:
        yield
    except MisconfigurationException as error:
        raise InputError(str(error)) from error
    except (ValueError, RuntimeError) as error:
        if str(error).startswith("Expected more than 1 value per channel"):
            raise InputError(
                "Batch norm needs more than one image on each device. Raise data.batch_size."
            ) from error
        for each in trainer.early_stopping_callbacks:
            if each.monitor not in trainer.callback_metrics and f"`{each.monitor}`" in str(error):
                raise _not_logged(each, list(trainer.callback_metrics)) from error
        raise
