"""The shape that segmentation models share: down level by level, and up again with skips."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError
from capsnet.layers import ConvBlock, ConvCapsules
from capsnet.layers.capsules import as_vectors
from capsnet.layers.geometry import Geometry, Sides
from capsnet.layers.layout import channels_last


def strides_for(image_shape: Sequence[int], levels: int) -> list[Sides]:
    """Into each level. After the first, a side is halved while it is even and at least 8."""
    if len(sides := image_shape[1:]) < 2 or levels < 2:
        raise InputError("A segmentation model takes two or three axes, and two levels or more.")
    strides = [(1,) * len(sides)]
    for _ in range(levels - 1):
        strides.append(tuple(2 if side >= 8 and not side % 2 else 1 for side in sides))
        sides = [side // step for side, step in zip(sides, strides[-1], strict=True)]
    return strides


def conv_levels(channels: Sequence[int], strides: Sequence[Sides], fast: bool) -> nn.ModuleList:
    """Two convolutions for each of the `channels` but the first, which are the image's."""
    levels = nn.ModuleList()
    for (given, width), stride in zip(pairwise(channels), strides, strict=False):
        first = ConvBlock(given, width, 3, stride, fast=fast)
        levels.append(nn.Sequential(first, ConvBlock(width, width, axes=len(stride), fast=fast)))
    return levels


class Routed(ConvCapsules):
    """SegCaps' local routing, between capsules of one size, whose length is any activation."""

    def __init__(self, dim: int, given: int, types: int, size: Any, step: Any = 1, /, **more: Any):
        super().__init__(given, dim, types, dim, size, step, "same", summed=True, **more)

    def forward(self, inputs: Any, parents: Tensor | None = None) -> Tensor:
        return as_vectors(super().forward(inputs, parents))


def descend(levels: nn.ModuleList, x: Tensor) -> list[Tensor]:
    """What each level gives."""
    return list(accumulate(levels, lambda x, level: level(x), initial=x))[1:]


class Ascent(nn.Module):
    """From the deepest level up. Each step enlarges, joins the skip along `axis`, and merges."""

    def __init__(self, ups: Sequence[nn.Module], merges: Sequence[nn.Module], axis: int) -> None:
        super().__init__()
        self.ups, self.merges, self.axis = nn.ModuleList(ups), nn.ModuleList(merges), axis

    def forward(self, skips: Sequence[Tensor]) -> Tensor:
        x = skips[-1]
        for level in reversed(range(len(self.ups))):
            x = self.ups[level](x)  # of volumes, this forgets the fast layout
            x = torch.cat([channels_last(x) if self.axis == 1 else x, skips[level]], self.axis)
            x = self.merges[level](x)
        return x


def conv_decoder(
    widths: Sequence[int], strides: Sequence[Sides], classes: int, fast: bool
) -> nn.Module:
    """From each level's features to logits [B,J,*sides]."""
    axes, ups = len(strides[0]), []
    for (width, deeper), stride in zip(pairwise(widths), strides[1:], strict=True):
        ups.append(Geometry.of(axes, stride, stride, transposed=True).module(deeper, width))
    merges = [ConvBlock(2 * width, width, axes=axes, fast=fast) for width in widths[:-1]]
    last = Geometry.of(axes, 1).module(widths[0], classes)
    nn.init.constant_(last.bias[:1], 3)  # or the first steps all go to finding the background
    return nn.Sequential(Ascent(ups, merges, 1), last)
