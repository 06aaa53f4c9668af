"""What the models share: taking in images, giving scores, and having a decoder."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts
from capsnet.layers import Capsules, ClassCapsules, Decoder, PrimaryCapsules
from capsnet.layers.layout import contiguous_on_mps
from capsnet.layers.precision import full_precision
from capsnet.models.output import Output

Background = float | Sequence[float] | None  # one value, or one for each channel


def declare_input(
    model: Any,
    image_shape: Sequence[int],
    classes: int,
    background: Any = None,
    any_axes: bool = False,
) -> None:
    """Give `model` the `image_shape` and the `background` that `take_in` goes by."""
    require_counts(num_classes=classes)
    if len(image_shape) != 3 and not any_axes:
        raise InputError(
            f"{type(model).__name__} takes pictures [C,H,W], and the data is {list(image_shape)}. "
            "Use model=array or model=linear_head, or for masks model=ucaps."
        )
    colour = torch.tensor(background).view(-1, 1, 1) if background else None
    if colour is not None and len(colour) not in (1, channels := image_shape[0]):
        raise InputError(f"background={background} does not suit {channels}-channel images.")
    model.image_shape, model.takes_any_axes = tuple(image_shape), any_axes
    model.register_buffer("background", colour, persistent=False)


def take_in(model: Any, images: Tensor) -> Tensor:
    """Refuse images of another shape than the model's, and subtract its background."""
    if images.shape[1:] != model.image_shape:
        shape = ", ".join(map(str, model.image_shape))
        raise InputError(f"Expected images [B, {shape}], got {list(images.shape)}.")
    images = contiguous_on_mps(images)
    return images if model.background is None else images - model.background


def dense_head(widths: Sequence[int], dropout: float, classes: int) -> nn.Sequential:
    """A CNN's layers from its features, whose number is the first width, to its logits."""
    head = nn.Sequential(nn.Flatten())
    for fan_in, fan_out in pairwise(widths):
        head.extend([nn.Linear(fan_in, fan_out), nn.ReLU(inplace=True)])
    return head.extend([nn.Dropout(dropout), nn.Linear(widths[-1], classes)])


def capsule_head(
    channels: int, grid: Any, primary: Any, classes: Any, routing: Any, squash: Any, fast: bool
) -> tuple[PrimaryCapsules, ClassCapsules]:
    """For features: so many capsules of a size at each position, and then for the classes."""
    first = PrimaryCapsules(channels, primary[0], primary[1], 1, 1, squash=squash, fast=False)
    options: dict[str, Any] = {"routing": routing, "coordinates": 0, "squash": squash, "fast": fast}
    return first, ClassCapsules(grid, *primary, *classes, **options)


def class_output(capsules: Tensor | Capsules) -> Output:
    """A class's score is its capsule's activation, or else its length."""
    poses, activations = Capsules.of(capsules)
    return Output(scores=full_precision(activations), capsules=poses)


def logit_output(model: nn.Module, logits: Tensor) -> Output:
    """A CNN's scores are probabilities, and each capsule is just that one score.

    They add up to 1, unless multi-label data has set the model's `multilabel`.
    """
    logits = full_precision(logits)
    scores = logits.sigmoid() if getattr(model, "multilabel", False) else logits.softmax(dim=1)
    return Output(scores=scores, capsules=scores[..., None])


def optional_decoder(
    classes: int, dim: int, image_shape: Sequence[int], hidden: Sequence[int] | None
) -> Decoder | None:
    return None if hidden is None else Decoder(classes, dim, image_shape, hidden)


def decode(model: Any, capsules: Tensor, labels: Tensor) -> Tensor:
    """Draw the capsules [B,J,E] that labels [B,K] pick, each on its own: [B,K,C,H,W]."""
    if model.decoder is None:
        raise InputError("This model has no decoder: train with a reconstruction weight over 0.")
    return model.decoder(capsules, labels)
