"""Convolutional capsules: the paper's PrimaryCapsules."""

import math

from torch import Tensor, nn

from capsnet.errors import (
    InputError,
    require_between,
    require_counts,
    require_flags,
    require_functions,
)
from capsnet.layers.convolving import Convolving
from capsnet.layers.fast import forms
from capsnet.layers.geometry import Geometry, PerAxis, Sides
from capsnet.layers.squash import Squash, squash


class PrimaryCapsules(Convolving):
    """A convolution whose channels are read as `types` vectors of size `dim` at each position.

    Maps features [B,C,*sides] to capsules [B,I,D], ordered by row, then column, then type.

    Args:
        kernel_size, stride, padding, dilation, axes: As for `ConvCapsules`.
        flatten: False keeps the grid, [B,*sides',types,D], which `ConvCapsules` takes.
        relu: Apply a ReLU before the squash, which the paper does not.
        scale: Multiply the convolution by this before its bias, as the authors' code does.
        pool: If over 1, first max-pool with this stride, in squares of twice that side. They
            overlap by half, and overhang the features' edges by as much.
        norm: Centre each position's features, and bring each image's convolution to a mean of 0
            and a variance of 1, so that the capsules cannot saturate. It has no parameters, and
            no image affects another.
        squash: The non-linearity, in place of equation 1.
        fast: Take a faster route to the same result where there is one.
    """

    def __init__(
        self,
        in_channels: int,
        types: int = 32,
        dim: int = 8,
        kernel_size: PerAxis = 9,
        stride: PerAxis = 2,
        padding: PerAxis | str = 0,
        *,
        dilation: PerAxis = 1,
        axes: int | None = None,
        flatten: bool = True,
        relu: bool = False,
        scale: float = 1.0,
        pool: int = 1,
        norm: bool = False,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        require_counts(in_channels=in_channels, types=types, dim=dim, pool=pool)
        require_between(0, scale=scale)
        require_flags(relu=relu, norm=norm, flatten=flatten)
        if norm and in_channels == 1:
            raise InputError("The norm would centre a single channel to 0. Use two or more.")
        require_functions(squash=squash)
        geometry = Geometry.of(axes, kernel_size, stride, padding, dilation)
        if pool > 1 and len(geometry.size) != 2:
            raise InputError("pool is for two axes. Use a stride instead.")
        super().__init__(geometry, in_channels, types * dim, bias=True, fast=fast)
        self.types, self.dim, self.flatten, self.squash = types, dim, flatten, squash
        self.relu, self.scale, self.pool, self.norm = relu, scale, pool, norm

    def grid(self, *sides: int) -> Sides:
        """The sides of the grid of capsules that features with these give."""
        if self.pool == 1:
            return self.geometry.grid(sides, "features")
        pooled = [math.ceil(side / self.pool) + 1 for side in sides]
        return self.geometry.grid(pooled, f"features, once pooled by {self.pool},")

    def window(self) -> tuple[int, int, int]:
        """Along a row: where the first capsule's features start, their count, and the step."""
        geometry, pool = self.geometry, self.pool
        start, side, step = -geometry.padding[-1], geometry.reach[-1], geometry.stride[-1]
        return (
            (start, side, step)
            if pool == 1
            else ((start - 1) * pool, (side + 1) * pool, step * pool)
        )

    def forward(self, features: Tensor) -> Tensor:
        self.grid(*features.shape[2:])  # which refuses features that the kernel does not fit
        maps = self.maps(self.prepared(features))
        if self.norm:
            maps = nn.functional.layer_norm(maps, maps.shape[1:])
        if self.relu:
            maps = maps.relu()
        s = (maps.flatten(1) if self.flatten else maps).unflatten(-1, (-1, self.dim))
        chosen = self.squash or squash
        return forms.squash(chosen, s) if self.fast else chosen(s)

    def prepared(self, features: Tensor) -> Tensor:
        """What the convolution reads: the features, pooled and centred if the layer does so."""
        if self.pool > 1:  # in two steps, which read each feature once and not four times
            features = nn.functional.max_pool2d(features, self.pool, ceil_mode=True)
            features = nn.functional.max_pool2d(features, 2, stride=1, padding=1)
        if self.norm:
            # After a ReLU all are positive, so Adam would move a kernel's weights the same way,
            # and with them the capsules of every image.
            features = features - features.mean(dim=1, keepdim=True)
        return features


def smallest_side(kernel_size: int, pool: int) -> int:
    """Of the features from which `PrimaryCapsules` can make a capsule."""
    return kernel_size if pool == 1 else max((kernel_size - 2) * pool + 1, 1)
