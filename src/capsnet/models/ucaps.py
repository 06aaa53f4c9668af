"""3D-UCaps (Nguyen, Hua and Le, 2021): a capsule encoder and a convolutional decoder.

Departures: it is narrower, and takes two axes too. Its convolutions are 3 wide and go on to half
the resolution. Routed layers normalise their totals. It reconstructs nothing.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_widths
from capsnet.layers import ConvCapsules, PrimaryCapsules
from capsnet.layers.layout import channels_last, guard_norms
from capsnet.layers.squash import Squash
from capsnet.models import parts, ushape
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class UCaps(nn.Module):
    """Its output's capsules are those of the classes at the deepest level, [B,J,*coarse,E].

    Args:
        widths: The channels of the first levels, which are convolutions.
        types: The capsule types of the levels below those. Each has two routed layers.
        dim, class_dim: The size of those capsules, and of the classes'.
    """

    takes_any_axes = True

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 64, 64),
        num_classes: int = 2,
        *,
        widths: Sequence[int] = (16, 32),
        types: Sequence[int] = (4, 8),
        dim: int = 16,
        class_dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, None)
        require_widths(widths=widths, types=types)
        require_counts(dim=dim, class_dim=class_dim)
        if not (widths and types):
            raise InputError("UCaps needs a level of convolutions and one of capsules.")
        strides = ushape.strides_for(image_shape, len(widths) + len(types))
        self.levels = ushape.conv_levels([image_shape[0], *widths], strides, fast)
        shared: dict[str, Any] = {"axes": len(strides[0]), "squash": squash, "fast": fast}

        def routed(given: int, count: int, size: int, kernel: int, stride: Any) -> nn.Module:
            settings = kernel, stride, "same", routing
            return ConvCapsules(given, dim, count, size, *settings, summed=True, **shared)

        first = max(widths[-1] // dim, 1)
        # Centred features keep the capsules from all pointing one way.
        centre = guard_norms(getattr(nn, f"BatchNorm{shared['axes']}d")(widths[-1], affine=False))
        primary = PrimaryCapsules(widths[-1], first, dim, 1, 1, flatten=False, **shared)
        self.primary = nn.Sequential(centre, primary)
        levels = zip(pairwise([first, *types]), strides[len(widths) :], strict=True)
        self.capsules = nn.ModuleList(
            nn.Sequential(routed(given, count, dim, 3, step), routed(count, count, dim, 3, 1))
            for (given, count), step in levels
        )
        self.classes = routed(types[-1], num_classes, class_dim, 1, 1)
        channels = [*widths, *(count * dim for count in types)]
        self.ascent = ushape.conv_decoder(channels, strides, num_classes, fast)

    def forward(self, images: Tensor) -> Output:
        """Scores [B,J,*sides] for patches [B,C,*sides]."""
        features = ushape.descend(self.levels, channels_last(parts.take_in(self, images)))
        grids = ushape.descend(self.capsules, self.primary(features[-1]))
        # A capsule is at most 1 long, so its entries are smaller than a convolution's.
        skips = [(each * each.shape[-1] ** 0.5).flatten(-2).movedim(-1, 1) for each in grids]
        scores = parts.logit_output(self, self.ascent([*features, *skips])).scores
        return Output(scores, self.classes(grids[-1]).movedim(-2, 1))
