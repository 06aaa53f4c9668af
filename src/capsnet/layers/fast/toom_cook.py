"""The small matrices that turn a strided convolution along one axis into few products.

Toom-Cook finds m outputs of an r-tap filter with m + r - 1 products, by evaluating polynomials at
that many points (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2015). A
stride splits taps and inputs into phases, each a convolution of stride 1, whose outputs add up.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# Each point is a ratio a/b, so that infinity is (1, 0) and no power exceeds 1. Rounding error
# grows steeply with their number: these ten leave about four good digits of fp32.
POINTS = (
    *((0, 1), (1, 0), (1, 1), (-1, 1)),
    *((0.5, 1), (-0.5, 1), (1, 0.5), (1, -0.5)),
    *((0.75, 1), (1, -0.75)),
)
MAX_TILE = 8


class Axis(NamedTuple):
    """One axis of a convolution, cut into equal tiles."""

    size: int
    taps: int
    stride: int

    @property
    def outputs(self) -> int:
        return (self.size - self.taps) // self.stride + 1

    @property
    def largest_tile(self) -> int:
        """The most outputs that the points can give. Under 1, the kernel is too long for them."""
        return min(MAX_TILE, len(POINTS) + 1 - math.ceil(self.taps / self.stride))

    @property
    def tiles(self) -> int:
        return math.ceil(self.outputs / self.largest_tile)

    @property
    def tile_outputs(self) -> int:
        return math.ceil(self.outputs / self.tiles)

    @property
    def tile_inputs(self) -> int:
        """A lone tile is the whole axis, which saves cutting off inputs that no output reads."""
        return self.size if self.tiles == 1 else (self.tile_outputs - 1) * self.stride + self.taps

    @property
    def points(self) -> int:
        """In the first phase. A later one may have one less."""
        return self.tile_outputs + math.ceil(self.taps / self.stride) - 1

    @property
    def saving(self) -> float:
        """How many times fewer products this takes than the direct form; 0 if it cannot be done."""
        if self.largest_tile < 1 or not self.stride <= self.taps <= self.size:
            return 0
        products = self.taps + self.stride * (self.tile_outputs - 1)
        return self.outputs * self.taps / (self.tiles * products)


class Matrices(NamedTuple):
    """One tile's convolution is `output.T @ ((data @ inputs) * (kernel @ taps))`."""

    data: Tensor
    kernel: Tensor
    output: Tensor


@cache
def matrices(axis: Axis, dtype: torch.dtype) -> Matrices:
    """The transforms for one tile of `axis`. Each has one row for each product."""
    pick_input, pick_tap = (
        torch.eye(n, dtype=torch.float64, device="cpu") for n in (axis.tile_inputs, axis.taps)
    )
    data, kernel, output = [], [], []
    for phase in range(axis.stride):
        own = of_phase(axis, phase)
        data.append(own.data @ pick_input[phase :: axis.stride][: len(own.data)])
        kernel.append(own.kernel @ pick_tap[phase :: axis.stride])
        output.append(own.output)
    return Matrices(*(torch.cat(phases).to(dtype) for phases in (data, kernel, output)))


def of_phase(axis: Axis, phase: int) -> Matrices:
    """The transforms of one phase's own inputs and taps, in float64."""
    taps = len(range(phase, axis.taps, axis.stride))
    points = axis.tile_outputs + taps - 1
    data = torch.linalg.inv(_powers(points, points).T)
    return Matrices(data, _powers(points, taps), _powers(points, axis.tile_outputs))


def _powers(points: int, terms: int) -> Tensor:
    """The matrix that evaluates a polynomial of `terms` coefficients at the first `points`."""
    rows = [[a**k * b ** (terms - 1 - k) for k in range(terms)] for a, b in POINTS[:points]]
    return torch.tensor(rows, dtype=torch.float64, device="cpu")
