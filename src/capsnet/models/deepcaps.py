"""The network of Rajasegaran and others, "DeepCaps: Going Deeper with Capsule Networks", 2019.

The sizes are those of the authors' code. Departures from it:
- Each layer of a cell normalises a position's totals before the squash, since a new network's
  capsules would otherwise fade. `norm=False` takes that out.
- The stem's batch norm comes before its ReLU.
- The routed layer's softmax is over the output types at one position, and each capsule is squashed
  on its own, as in SegCaps. Theirs take both over all the positions and types.
- Both routings have a bias only if `routing` does. Theirs have one.
- The decoder has a ReLU after each layer, no batch norm, and a sigmoid at its end.
- Images keep their size. `enlarge=2` is the paper's for CIFAR-10 and SVHN.
- The initial weights are our own.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_flags, require_widths
from capsnet.layers import CapsuleCell, ClassIndependentDecoder, ConvBlock, DenseCapsules
from capsnet.layers.layout import channels_last
from capsnet.layers.routed import routing_or_default
from capsnet.layers.squash import Squash
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class DeepCaps(nn.Module):
    """A convolution and residual cells that each halve the grid. The last two vote for the classes.

    Args:
        enlarge: First scale the images up by this factor.
        types, dims: The capsule types of every cell, and each cell's capsule size.
        routing: For the last cell's skip and the class capsules; by default dynamic routing.
        decoder: The `channels` of a `ClassIndependentDecoder`, or None for no decoder.
        squash, fast: As for `CapsNet`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (3, 32, 32),
        num_classes: int = 10,
        *,
        enlarge: int = 1,
        stem_channels: int = 128,
        types: int = 32,
        dims: Sequence[int] = (4, 8, 8, 8),
        class_dim: int = 32,
        norm: bool = True,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        decoder: Sequence[int] | None = (16, 64, 32, 16, 8),
        fast: bool = True,
    ) -> None:
        super().__init__()
        require_counts(enlarge=enlarge, stem_channels=stem_channels, types=types)
        require_widths(dims=dims)
        require_flags(norm=norm)
        if len(dims) < 2 or dims[-1] != dims[-2]:
            raise InputError(
                f"The last two cells vote together, so dims must end in a pair, not {list(dims)}."
            )
        parts.declare_input(self, image_shape, num_classes, None)
        self.enlarge, routing = enlarge, routing_or_default(routing)
        self.stem = ConvBlock(image_shape[0], stem_channels, fast=fast)
        self.cells = nn.ModuleList()
        options: dict[str, Any] = {"squash": squash, "fast": fast}
        below, grids = (stem_channels, 1), [tuple(enlarge * side for side in image_shape[1:])]
        for number, dim in enumerate(dims, start=1):
            skip = routing if number == len(dims) else None
            cell = CapsuleCell(
                *below, types, dim, routing=skip, norm=None if norm else False, **options
            )
            self.cells.append(cell)
            below, grids = (types, dim), [*grids, cell.grid(*grids[-1])]
        voters = types * sum(map(math.prod, grids[-2:]))
        self.classes = DenseCapsules(voters, dims[-1], num_classes, class_dim, routing, **options)
        self.decoder = (
            None if decoder is None else ClassIndependentDecoder(class_dim, image_shape, decoder)
        )

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        images = parts.take_in(self, images)
        if self.enlarge > 1:
            images = nn.functional.interpolate(images, scale_factor=self.enlarge, mode="bilinear")
        grids = [self.stem(channels_last(images)).movedim(1, -1)[..., None]]  # capsules of size 1
        for cell in self.cells:
            grids = [grids[-1], cell(grids[-1])]
        voters = torch.cat([grid.flatten(1, -2) for grid in grids], dim=1)
        return parts.class_output(self.classes(voters))

    decode = parts.decode
