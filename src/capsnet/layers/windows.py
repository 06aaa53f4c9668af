"""Which children each position of a convolutional capsule layer sees, and who competes for them.

P counts the positions. A routing takes each position of each sample as one of N = B·P samples.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Windows(NamedTuple):
    """Square windows on a grid of children, whose padding is part of it."""

    rows: int
    columns: int
    types: int
    size: int = 1
    stride: int = 1

    @property
    def positions(self) -> tuple[int, int]:
        rows, columns = ((n - self.size) // self.stride + 1 for n in (self.rows, self.columns))
        return rows, columns


def children(windows: Windows, device: torch.device) -> Tensor:
    """Each input's place in the flattened grid, [P,I]. Inputs go by row, column and type."""
    rows, columns, types, size, stride = windows
    places = torch.arange(rows * columns * types, device=device).view(rows, columns, types)
    cut = places.unfold(0, size, stride).unfold(1, size, stride)  # [y,x,types,size,size]
    return cut.permute(0, 1, 3, 4, 2).reshape(-1, size * size * types)


def unfold(windows: Windows, grid: Tensor) -> Tensor:
    """[B,rows,columns,types,...] -> [N,I,...]."""
    index = children(windows, grid.device)
    inputs = grid.flatten(1, 3).index_select(1, index.flatten())
    return inputs.reshape(-1, index.shape[1], *grid.shape[4:])


def fold(windows: Windows, values: Tensor) -> Tensor:
    """[N,I,...] -> [B,rows,columns,types,...]: the sum over the windows that see each child."""
    index = children(windows, values.device).flatten()
    values = values.reshape(-1, len(index), *values.shape[2:])
    count = windows.rows * windows.columns * windows.types
    total = values.new_zeros(values.shape[0], count, *values.shape[2:]).index_add(1, index, values)
    return total.unflatten(1, windows[:3])


def softmax(windows: Windows, agreement: Tensor) -> Tensor:
    """Couplings [N,I,J] that sum to 1 for each child, over all types at all positions that see it.

    That is a softmax over the types within each window, times one over the windows.
    """
    index = children(windows, agreement.device).flatten()
    claims = agreement.logsumexp(dim=2).reshape(-1, len(index))  # of each window on each child
    lowest = claims.new_full(
        (claims.shape[0], windows.rows * windows.columns * windows.types), -1e38
    )
    peaks = lowest.scatter_reduce(1, index.expand_as(claims), claims.detach(), "amax")
    weights = (claims - peaks.index_select(1, index)).exp().reshape(agreement.shape[:2])
    fractions = weights / unfold(windows, fold(windows, weights))
    return agreement.softmax(dim=2) * fractions[..., None]
