"""Taking a user's model and loss as they come, or saying why they do not fit."""

from typing import Any

from torch import Tensor, nn

from capsnet.data import Batch
from capsnet.errors import InputError
from capsnet.labels import require_label_form, require_label_range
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


def require_match(output: Any, labels: Tensor, batch: Any) -> None:
    """Refuse labels that are not indices into the output's scores."""
    if not hasattr(output, "scores"):
        raise InputError(
            f"The model must return capsnet.models.Output(scores, capsules), not "
            f"a {type(output).__name__}."
        )
    require_label_form(labels, classes := output.scores.shape[1])
    if not isinstance(batch, Batch):  # ours were checked once, so that no step waits for a GPU
        require_label_range(labels, classes)
