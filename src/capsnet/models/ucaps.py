"""3D-UCaps (Nguyen, Hua and Le, 2021): a capsule encoder and a convolutional decoder.

Departures: it is narrower, and takes two axes too. Its convolutions are 3 wide and go on to half
the resolution. Routed layers normalise their totals. It reconstructs nothing.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_widths
from capsnet.layers import PrimaryCapsules
from capsnet.layers.layout import batch_norm, channels_last
from capsnet.layers.squash import Squash
from capsnet.models import parts, ushape
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class UCaps(nn.Module):
    """Levels of convolutions with `widths` channels, and below them levels of capsule `types`.

    Its output's capsules are those of the classes at the deepest level, [B,J,*coarse,dim].
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 64, 64),
        num_classes: int = 2,
        *,
        widths: Sequence[int] = (16, 32),
        types: Sequence[int] = (4, 8),
        dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        require_widths(widths=widths, types=types)
        require_counts(dim=dim)
        if not (widths and types):
            raise InputError("UCaps needs a level of convolutions and one of capsules.")
        strides = ushape.strides_for(image_shape, len(widths) + len(types))
        self.levels = ushape.conv_levels([image_shape[0], *widths], strides, fast)
        shared: dict[str, Any] = {"axes": len(strides[0]), "squash": squash, "fast": fast}
        routed = partial(ushape.Routed, dim, routing=routing, **shared)
        first = max(widths[-1] // dim, 1)
        centre = batch_norm(shared["axes"], widths[-1], affine=False)  # or all would point one way
        primary = PrimaryCapsules(widths[-1], first, dim, 1, 1, flatten=False, **shared)
        self.primary, self.capsules = nn.Sequential(centre, primary), nn.ModuleList()
        for (given, n), step in zip(pairwise([first, *types]), strides[len(widths) :], strict=True):
            self.capsules.append(nn.Sequential(routed(given, n, 3, step), routed(n, n, 3)))
        self.classes = routed(types[-1], num_classes, 1)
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
