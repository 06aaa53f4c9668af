"""The margin, reconstruction, spread, cross-entropy and Dice losses, in at least fp32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.core.labels import is_multilabel, presence, require_label_form
from capsnet.errors import InputError, require_between
from capsnet.layers.precision import full_precision
from capsnet.layers.squash import length

__all__ = [
    "CapsuleLoss",
    "CrossEntropyLoss",
    "DiceLoss",
    "SpreadLoss",
    "margin_loss",
    "reconstruction_loss",
    "spread_loss",
]


def margin_loss(
    lengths: Tensor,
    present: Tensor,
    upper: float = 0.9,
    lower: float = 0.1,
    absent_weight: float = 0.5,
    weights: Tensor | float = 1,
) -> Tensor:
    """Equation 4, summed over classes and averaged over the batch. Both tensors are [B,J].

    `weights` [B] multiply the images' losses.
    """
    if lengths.shape != present.shape:
        raise InputError(
            f"present must mark each class with 0 or 1 in the shape of lengths, "
            f"{list(lengths.shape)}, not {list(present.shape)}."
        )
    lengths = full_precision(lengths)
    present = present.to(lengths.dtype)
    too_short = present * (upper - lengths).relu().square()
    too_long = (1 - present) * (lengths - lower).relu().square()
    return (weights * (too_short + absent_weight * too_long).sum(dim=1)).mean()


def reconstruction_loss(reconstructions: Tensor, targets: Tensor) -> Tensor:
    """Squared error summed over pixels and objects, averaged over the batch. [B,K,C,H,W] each."""
    error = nn.functional.mse_loss(
        full_precision(reconstructions), full_precision(targets), reduction="sum"
    )
    return error / len(targets)


def spread_loss(
    activations: Tensor, labels: Tensor, margin: float, weights: Tensor | float = 1
) -> Tensor:
    """Hinton, Sabour and Frosst, 2018, equation 3, for activations [B,J] and labels [B,K].

    Each true class should lead each absent one by the margin. The loss is averaged over the batch.
    """
    if is_multilabel(labels):
        raise InputError(
            "The spread loss only ranks the classes, so it cannot say how many labels an example "
            "has. For multi-label data, use loss=capsule."
        )
    activations = full_precision(activations)
    absent = 1 - presence(labels, activations)
    leads = activations.gather(1, labels)[..., None] - activations[:, None]  # [B,K,J]
    return (weights * (absent[:, None] * (margin - leads).relu().square()).sum(dim=(1, 2))).mean()


class ClassWeights(nn.Module):
    """From labels [B,K] to the factor [B] on each image's loss: its classes' mean weight.

    The loss is not divided by the batch's weights, so it is the same on any number of devices.
    """

    def __init__(self, weights: Sequence[float] | None) -> None:
        super().__init__()
        if isinstance(weights, str):
            raise InputError(f"class_weights needs a number for each class, not {weights!r}.")
        values = None if weights is None else torch.tensor([float(each) for each in weights])
        if values is not None and not (
            values.isfinite().all() and values.min() >= 0 < values.max()
        ):
            raise InputError(
                f"class_weights must be 0 or more, and not all 0: {list(weights or ())}."
            )
        self.values: Tensor | None
        self.register_buffer("values", values, persistent=False)

    def forward(self, labels: Tensor, classes: int) -> Tensor | float:
        if self.values is None:
            return 1
        if len(self.values) != classes:
            raise InputError(f"class_weights has {len(self.values)} numbers for {classes} classes.")
        if is_multilabel(labels):  # and 1 for an image that has none
            count = labels.sum(dim=1)
            total = (full_precision(self.values) * labels).sum(dim=1)
            return (total / count.clamp(min=1)).where(count > 0, 1)
        return full_precision(self.values)[labels].mean(dim=1)


class CapsuleLoss(nn.Module):
    """margin + reconstruction_weight · reconstruction, with each term reported apart.

    `class_weights` multiply an image's margin loss by the number of its class.
    """

    def __init__(
        self,
        reconstruction_weight: float = 0.0005,
        upper: float = 0.9,
        lower: float = 0.1,
        absent_weight: float = 0.5,
        class_weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.class_weights = ClassWeights(class_weights)
        require_between(0, reconstruction_weight=reconstruction_weight, absent_weight=absent_weight)
        require_between(0, 1, upper=upper, lower=lower)
        self.reconstruction_weight = reconstruction_weight
        self.margins = (upper, lower, absent_weight)
        self.terms = ["loss", "margin"] + (["reconstruction"] if reconstruction_weight else [])

    def forward(
        self, scores: Tensor, labels: Tensor, reconstructions: Tensor | None, targets: Tensor
    ) -> dict[str, Tensor]:
        """Return `terms`: the loss and its unweighted parts. `labels` is [B,K], or a bool [B,J]."""
        present = presence(labels, scores)
        weights = self.class_weights(labels, scores.shape[1])
        margin = margin_loss(scores, present, *self.margins, weights)
        return _terms("margin", margin, self.reconstruction_weight, reconstructions, targets)


class SpreadLoss(nn.Module):
    """spread + reconstruction_weight · reconstruction, with each term reported apart.

    In training, the margin goes linearly from `start` to `end` with `progress`, which
    `CapsuleModule` keeps at the fraction of the run that is done. Evaluation always takes `end`,
    so that the losses of different epochs can be compared.
    """

    def __init__(
        self,
        reconstruction_weight: float = 0,
        start: float = 0.2,
        end: float = 0.9,
        class_weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.class_weights = ClassWeights(class_weights)
        require_between(0, reconstruction_weight=reconstruction_weight)
        require_between(0, 1, start=start, end=end)
        self.reconstruction_weight, self.start, self.end = reconstruction_weight, start, end
        self.terms = ["loss", "spread"] + (["reconstruction"] if reconstruction_weight else [])
        self.progress = 0.0

    @property
    def margin(self) -> float:
        return self.start + (self.end - self.start) * self.progress if self.training else self.end

    def forward(
        self, scores: Tensor, labels: Tensor, reconstructions: Tensor | None, targets: Tensor
    ) -> dict[str, Tensor]:
        """Return `terms`, as `CapsuleLoss` does."""
        require_label_form(labels, scores.shape[1])
        weights = self.class_weights(labels, scores.shape[1])
        spread = spread_loss(scores, labels, self.margin, weights)
        return _terms("spread", spread, self.reconstruction_weight, reconstructions, targets)


def _terms(
    name: str, value: Tensor, weight: float, reconstructions: Tensor | None, targets: Tensor
) -> dict[str, Tensor]:
    if reconstructions is None:
        return {"loss": value, name: value}
    reconstruction = reconstruction_loss(reconstructions, targets)
    return {"loss": value + weight * reconstruction, name: value, "reconstruction": reconstruction}


class CrossEntropyLoss(nn.Module):
    """Cross-entropy + reconstruction_weight · reconstruction, on the scores divided by their sum.

    An image's K labels weigh alike. For multi-label, it is the binary cross-entropy of each score,
    summed over the classes.
    """

    def __init__(
        self, reconstruction_weight: float = 0, class_weights: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.class_weights = ClassWeights(class_weights)
        require_between(0, reconstruction_weight=reconstruction_weight)
        self.reconstruction_weight = reconstruction_weight
        self.terms = ["loss"] + ["cross_entropy", "reconstruction"] * bool(reconstruction_weight)

    def forward(
        self, scores: Tensor, labels: Tensor, reconstructions: Tensor | None, targets: Tensor
    ) -> dict[str, Tensor]:
        """Return `terms`, as `CapsuleLoss` does."""
        require_label_form(labels, scores.shape[1])
        scores, weights = full_precision(scores), self.class_weights(labels, scores.shape[1])
        if is_multilabel(labels):  # by hand, since CUDA's autocast refuses torch's
            logs = (scores.where(labels, 1 - scores) + 1e-30).log().sum(dim=1)
        else:  # capsule lengths do not sum to 1, and left as they are would all grow together
            chances = nn.functional.normalize(scores, p=1, dim=1).gather(1, labels)
            logs = chances.clamp(min=1e-30).log().mean(dim=1)
        entropy = -(weights * logs).mean()
        if reconstructions is None:
            return {"loss": entropy}
        return _terms(
            "cross_entropy", entropy, self.reconstruction_weight, reconstructions, targets
        )


class DiceLoss(nn.Module):
    """For masks. conf/loss/dice.yaml explains it. Dice is over the classes in a device's batch."""

    def __init__(self, margin_weight: float = 0.1, miss_weight: float = 2) -> None:
        super().__init__()
        require_between(0, margin_weight=margin_weight, miss_weight=miss_weight)
        self.margin_weight, self.miss_weight = margin_weight, miss_weight
        self.reconstruction_weight = 0
        self.terms = ["loss", "cross_entropy", "dice_loss"] + ["margin"] * bool(margin_weight)

    def forward(
        self, scores: Tensor, labels: Tensor, drawn: Any, targets: Any, capsules: Any = None
    ) -> dict[str, Tensor]:
        """Return `terms`, for scores [B,J,*sides] and class indices [B,*sides]."""
        if labels.ndim < 3:
            raise InputError("The Dice loss is for masks. For classes, use loss=capsule.")
        scores = full_precision(scores).contiguous() + 1e-12
        chances, axes = scores / scores.sum(dim=1, keepdim=True), [0, *range(2, scores.ndim)]
        present = torch.zeros_like(chances).scatter_(1, labels[:, None], 1)
        both, true, found = (x.sum(dim=axes)[1:] for x in (chances * present, present, chances))
        dice = ((1 - 2 * both / (true + found)) * (true > 0)).sum() / (true > 0).sum().clamp(min=1)
        weights = 1 + (self.miss_weight - 1) * (1 - present[:, :1])
        entropy = -(weights * chances.gather(1, labels[:, None]).log()).mean()
        terms = {"loss": entropy + dice, "cross_entropy": entropy, "dice_loss": dice}
        if self.margin_weight:  # on a coarser grid, a class is present by its share of each cell
            lengths = scores if capsules is None else length(capsules)
            cell = [a // b for a, b in zip(present.shape[2:], lengths.shape[2:], strict=True)]
            shares = getattr(nn.functional, f"avg_pool{len(cell)}d")(present, cell)
            terms["margin"] = margin_loss(lengths, shares)
            terms["loss"] = terms["loss"] + self.margin_weight * terms["margin"]
        return terms
