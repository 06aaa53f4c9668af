"""Taking a user's model, loss and batches as they come, or saying why they do not fit."""

import warnings
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from capsnet.core.inputs import InputSpec
from capsnet.core.labels import require_label_form, require_label_range
from capsnet.data import ImageDataModule
from capsnet.data.batches import Batch, as_batch
from capsnet.errors import InputError
from capsnet.losses import CapsuleLoss
from capsnet.models.running import can_decode


def loss_for(model: nn.Module, loss: nn.Module | None) -> Any:
    if loss is None:
        return CapsuleLoss() if can_decode(model) else CapsuleLoss(reconstruction_weight=0)
    require_loss(loss)
    if loss.reconstruction_weight and not can_decode(model):
        raise InputError("A model with no decoder needs loss.reconstruction_weight=0.")
    return loss


def require_loss(loss: object) -> None:
    if not (hasattr(loss, "terms") and hasattr(loss, "reconstruction_weight")):
        raise InputError(
            f"{type(loss).__name__} lacks `terms` or `reconstruction_weight`. Use or subclass "
            "CapsuleLoss or CrossEntropyLoss from capsnet.losses."
        )


def require_factories(optimizer: object, schedule: object) -> None:
    if not callable(optimizer):
        raise InputError(
            "optimizer must make an optimiser from the parameters, as torch.optim.SGD or "
            f"partial(torch.optim.SGD, lr=0.1) does, and not be a {type(optimizer).__name__}."
        )
    if schedule is not None and (isinstance(schedule, type) or not callable(schedule)):
        raise InputError(
            "schedule must be a function from the step and the number of steps to a fraction of "
            "the learning rate. Return one of torch's schedulers from configure_optimizers."
        )


def input_of(module: Any) -> InputSpec | None:
    """That of the run, or under a user's own Trainer that of its data, if that is one of ours."""
    if module.description:
        return module.description.input
    data = module.trainer.datamodule
    return data.splits.input if isinstance(data, ImageDataModule) else None


def note_range(model: Any, batch: Any) -> None:
    """Images outside 0..1 were normalised, which a checkpoint must know or leave undescribed."""
    if isinstance(batch, Mapping):  # as a subclass's own step may take
        batch = next((x for x in batch.values() if isinstance(x, Tensor) and x.ndim > 2), None)
    images = batch[0] if isinstance(batch, list | tuple) else batch
    if isinstance(batch, Batch) or not isinstance(images, Tensor):
        return
    if (images.float() - 0.5).abs().max() > 0.75:  # with room for noise
        if hasattr(model, "input_mean_std") and not getattr(model, "takes_any_axes", False):
            raise InputError("This model normalises its images itself. Give it them in 0..1.")
        model.fed_outside_0_1 = True


def require_match(module: Any, batch: Any, output: Any) -> None:
    """Refuse a step whose parts do not fit together."""
    if not hasattr(output, "scores"):
        raise InputError(
            f"The model must return capsnet.models.Output(scores, capsules), not "
            f"a {type(output).__name__}."
        )
    _, labels, targets = as_batch(batch)
    if output.scores.ndim > 2 and output.scores.shape[2:] == labels.shape[1:]:
        return
    if output.scores.ndim > 2:
        raise InputError(
            f"The model gives scores {list(output.scores.shape)} for labels {list(labels.shape)}. "
            "A segmentation model needs data=segmentation, and a score for each pixel."
        )
    require_label_form(labels, classes := output.scores.shape[1])
    if isinstance(batch, Batch):  # ours were checked once, so that no step waits for a GPU
        return
    require_label_range(labels, classes)
    if module.loss.reconstruction_weight and (targets - 0.5).abs().max() > 0.51:
        warnings.warn(
            "The images are not in 0..1, so the decoder cannot reconstruct them and its loss is "
            "too large. Take Normalize out of the loader, and give CapsuleModule normalize=.",
            stacklevel=1,
        )
