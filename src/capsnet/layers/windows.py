"""Which children each position of a convolutional capsule layer sees, and who competes for them.

P counts the positions. A routing takes each position of each sample as one of N = B·P samples.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from capsnet.layers.geometry import Geometry, Sides, places


@dataclass(frozen=True)
class Windows:
    """A kernel on a grid of children. One absent position, after the others, is all its padding."""

    types: int
    sides: Sides
    geometry: Geometry

    @property
    def positions(self) -> Sides:
        return self.geometry.outputs(self.sides)

    @property
    def present(self) -> int:
        """The children, without the absent ones."""
        return math.prod(self.sides) * self.types

    @property
    def count(self) -> int:
        return self.present + self.types * self.geometry.overhangs


def in_a_row(windows: Windows, grid: Tensor) -> Tensor:
    """[B,*sides,types,X] -> [B,children,X], with zeros for the absent ones."""
    row = grid.flatten(1, -2)
    return nn.functional.pad(row, [0, 0, 0, windows.types]) if windows.geometry.overhangs else row


def children(windows: Windows, device: torch.device) -> Tensor:
    """Each input's place in that row, [P,I]. Inputs go by tap and type."""
    first = places(windows.geometry, windows.sides, device)[..., None] * windows.types
    return (first + torch.arange(windows.types, device=device)).flatten(1)


def flat_index(windows: Windows, device: torch.device) -> Tensor:
    """The `index` of the functions below, for a caller that needs it more than once."""
    return children(windows, device).flatten()


def unfold(windows: Windows, row: Tensor, index: Tensor | None = None) -> Tensor:
    """[B,children,...] -> [N,I,...]."""
    if not windows.sides:  # a single window
        return row
    inputs = row.index_select(1, flat_index(windows, row.device) if index is None else index)
    return inputs.reshape(-1, windows.geometry.taps * windows.types, *row.shape[2:])


def fold(windows: Windows, values: Tensor, index: Tensor | None = None) -> Tensor:
    """[N,I,...] -> [B,children,...]: the sum over the windows that see each child."""
    index = flat_index(windows, values.device) if index is None else index
    values = values.reshape(-1, index.shape[0], *values.shape[2:])
    zeros = values.new_zeros(values.shape[0], windows.count, *values.shape[2:])
    return zeros.index_add(1, index, values)


def softmax(windows: Windows, agreement: Tensor, index: Tensor | None = None) -> Tensor:
    """Couplings [N,I,J] that sum to 1 for each child, over all types at all positions that see it.

    That is a softmax over the types within each window, times one over the windows.
    """
    index = flat_index(windows, agreement.device) if index is None else index
    claims = agreement.logsumexp(dim=2).reshape(-1, index.shape[0])  # of each window on each child
    lowest = claims.new_full((claims.shape[0], windows.count), -1e38)
    peaks = lowest.scatter_reduce(1, index.expand_as(claims), claims.detach(), "amax")
    weights = (claims - peaks.index_select(1, index)).exp().reshape(agreement.shape[:2])
    fractions = weights / unfold(windows, fold(windows, weights, index), index)
    return agreement.softmax(dim=2) * fractions[..., None]
