"""Saying when a run's accuracy means less than it seems to."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from capsnet.core.inputs import as_input
from capsnet.core.labels import class_indices, is_multilabel
from capsnet.data import ImageDataModule, Split
from capsnet.errors import listed
from capsnet.models.running import infer
from capsnet.runs.stored_split import leak_warning
from capsnet.tasks.task import SEGMENTATION
from capsnet.training.callbacks.exact_resume import passed_threshold
from capsnet.training.callbacks.health import HealthCheck, scores_are_apart
from capsnet.training.scheduler import StepScheduler

log = logging.getLogger(__name__)

FEW_STEPS = 50
IMAGES_TO_ASK = 500
RANKS_WELL = 0.6  # an AUROC


def of_data(data: ImageDataModule, test: bool) -> list[str]:
    """Scored images that the model has been trained or chosen on, or that have changed."""
    leaks = {name: data.manifest.leaks(name) for name in ["val", "test"][: 1 + test]}
    noun = data.splits.input.noun
    warnings = [leak_warning(int(v.sum()), len(v), k, noun) for k, v in leaks.items() if v.any()]
    tested, names = set(class_indices(data.splits.test.labels).tolist()), data.splits.class_names
    if test and tested and (untested := [x for j, x in enumerate(names) if j not in tested]):
        warnings.append(f"The test figures leave out {listed(untested, 20)}: the test has none.")
    return warnings + data.warnings


def warn_of_unused_settings(trainer: Any, module: Any) -> None:
    """A subclass's `configure_optimizers` may go its own way."""
    make = module.make_optimizer
    numbers = {key: value for key, value in make.keywords.items() if isinstance(value, float)}
    if not any(
        (not isinstance(make.func, type) or type(each) is make.func)
        and all(each.defaults.get(key, value) == value for key, value in numbers.items())
        for each in trainer.optimizers
    ):
        log.warning("The module makes its own optimiser, so optimizer= and its keys are off.")
    if not any(isinstance(each.scheduler, StepScheduler) for each in trainer.lr_scheduler_configs):
        log.warning("schedule= is off, since configure_optimizers does not call with_schedule.")


def warn_of_missed_threshold(trainer: Any, results: Mapping[str, float]) -> None:
    stopping = trainer.early_stopping_callback
    if (
        stopping
        and stopping.stopping_threshold is not None
        and not passed_threshold(stopping, results)
    ):
        log.warning(
            f"{stopping.monitor} never passed {stopping.stopping_threshold}, so this run is "
            "not matched with those that did. Train longer, or choose an easier "
            "callbacks.early_stopping.stopping_threshold."
        )


def of_outcome(trainer: Any, metrics: Mapping[str, float]) -> list[str]:
    """A model that does no better than always giving the commonest answer, and the likely cause."""
    if not metrics["train/steps"]:
        limits = "trainer.max_epochs, max_steps and limit_train_batches"
        return [f"The model is untrained: the run took no step. Check {limits}."]
    curves = trainer.lightning_module.history.curves
    rates = [rate for _, rate in curves.get("train/learning_rate", [])]
    if rates and not any(rates):
        return ["The model is untrained: its learning rate was 0. Raise optimizer.lr."]
    if (splits := trainer.datamodule.splits).task is SEGMENTATION:
        fix = "Check data.background and figures/overlays.png, or raise trainer.max_epochs."
        is_poor = (dice := metrics.get("val/dice", 1)) < 0.2
        return [f"The model has learnt little: its validation Dice is {dice:.3f}. {fix}"] * is_poor
    name, split = ("validation", splits.val) if len(splits.val) else ("training", splits.train)
    scores = None
    # The first few batches, if the run validated on no more, may all be of one class.
    accuracy = metrics.get("val/accuracy")
    if accuracy is None or metrics.get("val/count", math.inf) < len(split):
        split = _some(split)
        scores = _scores(trainer, split)
        labels = split.labels.view(len(split), -1)
        accuracy = float(splits.task.found(scores, labels).all(dim=1).float().mean())
    # Rare labels can be ranked well, and still seldom all be right.
    ranks = is_multilabel(split.labels) and metrics.get("val/auroc", 0) > RANKS_WELL
    if accuracy > _within_luck(guess := majority(split), len(split)) or guess == 1 or ranks:
        return _capsule_faults(trainer)
    scores = _scores(trainer, _some(split)) if scores is None else scores
    first, *others = scores.argmax(dim=1).unique().tolist()
    varies = others or is_multilabel(split.labels)  # whose answer is not the highest score
    return [
        f"The model has learnt little or nothing. Its {name} accuracy is {accuracy:.1%}, and "
        f"always giving the commonest answer scores {guess:.1%}. "
        + ("" if varies else f"It answers {splits.class_names[first]!r} every time. ")
        + _likely_cause(trainer, metrics, scores, guess)
    ]


def majority(split: Split) -> float:
    """The accuracy of the best answer that is given without looking."""
    answers = split.labels.view(len(split), -1)
    answers = answers if is_multilabel(answers) else answers.sort().values
    return int(answers.unique(dim=0, return_counts=True)[1].max()) / len(split)


def _within_luck(guess: float, images: int) -> float:
    """Three standard errors above it, but on few images at most a tenth of the way to 100%."""
    return guess + min(3 * math.sqrt(guess * (1 - guess) / images), (1 - guess) / 10)


def _some(split: Split) -> Split:
    return split[:: math.ceil(len(split) / IMAGES_TO_ASK)]


def _scores(trainer: Any, split: Split) -> Tensor:
    share = max(trainer.datamodule.batch_size // trainer.world_size, 1)
    model = trainer.lightning_module.model.to(trainer.strategy.root_device)  # Lightning took it off
    return infer(model.eval(), as_input(split.images).split(share)).scores


def _capsule_faults(trainer: Any) -> list[str]:
    return [x.diagnosis for x in trainer.callbacks if isinstance(x, HealthCheck) and x.diagnosis]


def _likely_cause(trainer: Any, metrics: Mapping[str, float], scores: Tensor, guess: float) -> str:
    module = trainer.lightning_module
    background = getattr(module.model, "background", None)
    if isinstance(background, Tensor) and background.abs().max() > 1:
        return "Pixels run from 0 to 1, so model.background should too. null takes the data's."
    if not scores_are_apart(module.loss) and (scores > 0.99).sum() > 1.5 * len(scores):
        return "Several class capsules saturate at once, as this loss allows. Use loss=capsule."
    if faults := _capsule_faults(trainer):
        return faults[0]
    if metrics.get("train/accuracy", 0) > (1 + guess) / 2:
        return "It does fit its training images, so check that the other splits' labels match."
    if (steps := metrics["train/steps"]) < FEW_STEPS:
        return f"It ended at step {steps}. Raise trainer.max_epochs, or lower data.batch_size."
    return "Try another optimizer.lr, and check the labels: model=cnn_small should learn them."
