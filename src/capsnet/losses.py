"""The paper's losses (sections 3 and 4.1) and its baseline's, computed in at least fp32."""

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_between
from capsnet.labels import require_label_form
from capsnet.layers.precision import full_precision

__all__ = ["CapsuleLoss", "CrossEntropyLoss", "margin_loss", "reconstruction_loss"]


def margin_loss(
    lengths: Tensor,
    present: Tensor,
    upper: float = 0.9,
    lower: float = 0.1,
    absent_weight: float = 0.5,
) -> Tensor:
    """Equation 4, summed over classes and averaged over the batch. Both tensors are [B,J]."""
    if lengths.shape != present.shape:
        raise InputError(
            f"present must mark each class with 0 or 1 in the shape of lengths, "
            f"{list(lengths.shape)}, not {list(present.shape)}."
        )
    lengths = full_precision(lengths)
    present = present.to(lengths.dtype)
    too_short = present * (upper - lengths).relu().square()
    too_long = (1 - present) * (lengths - lower).relu().square()
    return (too_short + absent_weight * too_long).sum(dim=1).mean()


def reconstruction_loss(reconstructions: Tensor, targets: Tensor) -> Tensor:
    """Squared error summed over pixels and objects, averaged over the batch. [B,K,C,H,W] each."""
    error = nn.functional.mse_loss(
        full_precision(reconstructions), full_precision(targets), reduction="sum"
    )
    return error / len(targets)


class CapsuleLoss(nn.Module):
    """margin + reconstruction_weight · reconstruction, with each term reported apart."""

    def __init__(
        self,
        reconstruction_weight: float = 0.0005,
        upper: float = 0.9,
        lower: float = 0.1,
        absent_weight: float = 0.5,
    ) -> None:
        super().__init__()
        require_between(0, reconstruction_weight=reconstruction_weight, absent_weight=absent_weight)
        require_between(0, 1, upper=upper, lower=lower)
        self.reconstruction_weight = reconstruction_weight
        self.margins = (upper, lower, absent_weight)
        self.terms = ["loss", "margin"] + (["reconstruction"] if reconstruction_weight else [])

    def forward(
        self, scores: Tensor, labels: Tensor, reconstructions: Tensor | None, targets: Tensor
    ) -> dict[str, Tensor]:
        """Return `terms`: the loss and its unweighted parts. `labels` is [B,K]."""
        require_label_form(labels, scores.shape[1])
        present = torch.zeros_like(scores).scatter_(1, labels, 1)
        margin = margin_loss(scores, present, *self.margins)
        if reconstructions is None:
            return {"loss": margin, "margin": margin}
        reconstruction = reconstruction_loss(reconstructions, targets)
        loss = margin + self.reconstruction_weight * reconstruction
        return {"loss": loss, "margin": margin, "reconstruction": reconstruction}


class CrossEntropyLoss(nn.Module):
    """The CNN's loss, on the scores divided by their sum. An image's K labels weigh alike."""

    def __init__(self, reconstruction_weight: float = 0) -> None:
        super().__init__()
        if reconstruction_weight != 0:
            raise InputError("Cross-entropy decodes nothing. Set loss.reconstruction_weight=0.")
        self.reconstruction_weight = 0
        self.terms = ["loss"]

    def forward(
        self, scores: Tensor, labels: Tensor, reconstructions: Tensor | None, targets: Tensor
    ) -> dict[str, Tensor]:
        """Return `terms`, as `CapsuleLoss` does."""
        require_label_form(labels, scores.shape[1])
        # Capsule lengths do not sum to 1, and left as they are would all grow together.
        chances = nn.functional.normalize(full_precision(scores), p=1, dim=1).gather(1, labels)
        return {"loss": -chances.clamp(min=1e-30).log().mean()}
