"""SegCaps (LaLonde and Bagci, 2018): capsules throughout, routed within small windows.

Departures: each class has a capsule at each pixel, the background too, where the paper has one
capsule. Routed layers normalise their totals, without which they fade and nothing is learnt. It is
narrower, its kernels are 3 wide, it takes volumes as well, and it reconstructs nothing.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from capsnet.errors import require_widths
from capsnet.layers import ConvBlock, PrimaryCapsules
from capsnet.layers.layout import channels_last
from capsnet.layers.squash import Squash
from capsnet.models import parts, ushape
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class SegCaps(nn.Module):
    """Each level has its `types` of capsules. A pixel's scores are its class capsules' lengths."""

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 64, 64),
        num_classes: int = 2,
        *,
        types: Sequence[int] = (2, 4, 8, 8),
        dim: int = 8,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        require_widths(types=types)
        strides = ushape.strides_for(image_shape, len(types))
        shared: dict[str, Any] = {"axes": len(strides[0]), "squash": squash, "fast": fast}
        routed = partial(ushape.Routed, dim, routing=routing, **shared)
        stem = ConvBlock(image_shape[0], width := types[0] * dim, 5, axes=shared["axes"], fast=fast)
        primary = PrimaryCapsules(width, types[0], dim, 3, 1, "same", flatten=False, **shared)
        self.levels, ups = nn.ModuleList([nn.Sequential(stem, primary)]), []
        for (given, count), stride in zip(pairwise(types), strides[1:], strict=True):
            down = routed(given, count, 3, stride), routed(count, count, 3)
            self.levels.append(nn.Sequential(*down))
            ups.append(routed(count, given, stride, stride, transposed=True))
        merges = [routed(2 * count, count, 3) for count in types[1:-1]]
        self.ascent = ushape.Ascent(ups, [routed(2 * types[0], num_classes, 1), *merges], -2)

    def forward(self, images: Tensor) -> Output:
        """Scores [B,J,*sides] for patches [B,C,*sides]."""
        skips = ushape.descend(self.levels, channels_last(parts.take_in(self, images)))
        capsules = self.ascent(skips)
        # Through a flat view, the gradient comes back in the layout that routing is fast in.
        return parts.class_output(capsules.flatten().view_as(capsules).movedim(-2, 1))
