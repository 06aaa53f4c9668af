"""The shape that segmentation models share: down level by level, and up again with skips."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from capsnet.errors import InputError
from capsnet.layers import ConvBlock
from capsnet.layers.geometry import Geometry, Sides


def strides_for(image_shape: Sequence[int], levels: int) -> list[Sides]:
    """From each level to the next. A side is halved while it is even and at least 8."""
    if len(sides := image_shape[1:]) < 2 or levels < 2:
        raise InputError("A segmentation model takes two or three axes, and two levels or more.")
    strides = []
    for _ in range(levels - 1):
        strides.append(tuple(2 if side >= 8 and not side % 2 else 1 for side in sides))
        sides = [side // step for side, step in zip(sides, strides[-1], strict=True)]
    return strides


def conv_level(given: int, width: int, stride: Sides, fast: bool) -> nn.Module:
    first = ConvBlock(given, width, 3, stride, fast=fast)
    return nn.Sequential(first, ConvBlock(width, width, axes=len(stride), fast=fast))


def descend(levels: nn.ModuleList, x: Tensor) -> list[Tensor]:
    """What each level gives."""
    found = []
    for level in levels:
        found.append(x := level(x))
    return found


class Ascent(nn.Module):
    """From the deepest level up. Each step enlarges, joins the skip along `axis`, and merges."""

    def __init__(self, ups: Sequence[nn.Module], merges: Sequence[nn.Module], axis: int) -> None:
        super().__init__()
        self.ups, self.merges, self.axis = nn.ModuleList(ups), nn.ModuleList(merges), axis

    def forward(self, skips: Sequence[Tensor]) -> Tensor:
        x = skips[-1]
        for level in reversed(range(len(self.ups))):
            x = self.merges[level](torch.cat([self.ups[level](x), skips[level]], dim=self.axis))
        return x


def conv_decoder(
    widths: Sequence[int], strides: Sequence[Sides], classes: int, fast: bool
) -> Callable[[Sequence[Tensor]], Tensor]:
    """From each level's features to logits [B,J,*sides]."""
    axes, ups = len(strides[0]), []
    for (width, deeper), stride in zip(pairwise(widths), strides, strict=True):
        ups.append(Geometry.of(axes, stride, stride, transposed=True).module(deeper, width))
    merges = [ConvBlock(2 * width, width, axes=axes, fast=fast) for width in widths[:-1]]
    return nn.Sequential(Ascent(ups, merges, 1), Geometry.of(axes, 1).module(widths[0], classes))
