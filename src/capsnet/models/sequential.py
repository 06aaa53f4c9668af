"""A capsule network from a list of layers, and its convolutions with a linear head."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from torch import Tensor, nn

from capsnet.errors import InputError, require_counts
from capsnet.layers.layout import channels_last
from capsnet.layers.squash import Squash
from capsnet.models import parts, stages
from capsnet.models.output import Output
from capsnet.models.saveable import saveable

LAYERS = (
    {"kind": "conv", "channels": 32, "kernel_size": 5, "stride": 2},
    {"kind": "primary", "types": 4, "dim": 8, "stride": 2},
    {"kind": "routed", "types": 8, "dim": 8, "stride": 2},
    {"kind": "classes", "dim": 16},
)


@saveable
class SequentialCapsNet(nn.Module):
    """Layers in a row, on one to three axes. Each takes its input's size from the one before.

    Args:
        layers: For each, a `kind` and its settings. The kinds are in `stages.KINDS`, and the last
            must be classes.
        routing: For each routed layer that has none of its own; by default dynamic routing.
        squash, decoder, fast: As for `CapsNet`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        layers: Sequence[Mapping[str, Any]] = LAYERS,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        decoder: Sequence[int] | None = (128, 256),
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        shared = {"routing": routing, "squash": squash, "fast": fast}
        self.layers, shape = stages.build(layers, image_shape, num_classes, **shared)
        if (last := layers[-1]["kind"]) != "classes":
            raise InputError(
                f"layers.{len(layers) - 1} ({last}) gives {shape}, but the model must end in a "
                f"capsule for each class, [{num_classes},dim]. Add {{kind: classes, dim: 16}}."
            )
        self.decoder = parts.optional_decoder(num_classes, shape.sizes[1], image_shape, decoder)

    def forward(self, images: Tensor) -> Output:
        """Classify examples [B,C,*axes]."""
        return parts.class_output(self.layers(channels_last(parts.take_in(self, images))))

    decode = parts.decode


@saveable
class SequentialLinear(nn.Module):
    """Such a list's first convolutions, a mean over the positions, and a linear layer."""

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        layers: Sequence[Mapping[str, Any]] = LAYERS,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        count = len([*takewhile("conv".__eq__, stages.kinds_of(layers))])
        require_counts(conv_layers=count)
        self.layers, shape = stages.build(layers[:count], image_shape, num_classes, fast=fast)
        self.head = nn.Linear(shape.sizes[0], num_classes)

    def forward(self, images: Tensor) -> Output:
        """Classify examples [B,C,*axes]."""
        features = self.layers(channels_last(parts.take_in(self, images)))
        return parts.logit_output(self, self.head(features.flatten(2).mean(dim=2)))
