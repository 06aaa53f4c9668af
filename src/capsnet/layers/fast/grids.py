"""Dynamic routing from a grid of capsules, without the votes in memory."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.layers.fast import rounds
from capsnet.layers.fast.kernels import grid, routing
from capsnet.layers.routing import DynamicRouting
from capsnet.layers.votes import as_linear, window_votes
from capsnet.layers.windows import Windows, softmax


def has_kernel(layer: Any, u: Tensor) -> bool:
    like = layer.weight.new_empty(0, u.shape[-1], layer.weight.shape[2], layer.out_dim)
    if layer.on_grid:
        return grid.library(layer.windows(u), layer.summed, like) is not None
    like = like if layer.offsets is None else nn.functional.pad(like, [0, 0, 0, 0, 0, 1])
    return len(u) >= routing.MIN_BATCH and routing.library(like) is not None


def to_grid(layer: Any, u: Tensor) -> Tensor:
    """For `ConvCapsules`: [B,*sides,types,D] -> [B·positions,J,E]."""
    settings, weight = (layer.windows(u), layer.summed), as_linear(layer.transforms(), u.shape[-1])
    kernel = partial(grid.GridVotes, *settings, layer.routing.none_of_these)
    return rounds.route(kernel, u, weight, layer.routing, partial(_plain, *settings), layer.norm)


def to_classes(layer: Any, u: Tensor) -> Tensor:
    """For `ClassCapsules`, by the kernel of `DenseCapsules`: [B,*sides,types,D] -> [B,J,E]."""
    u, weight = u.flatten(1, -2), as_linear(layer.transforms(), u.shape[-1])
    if layer.offsets is not None:  # they ride along as the weights of an entry that is always 1
        offsets = layer.offsets[:, None, None].expand(-1, 1, weight.shape[2], -1)
        u, weight = nn.functional.pad(u, [0, 1], value=1), torch.cat([weight, offsets], dim=1)
    return rounds.route(routing.CompiledVotes, u, weight, layer.routing)


def _plain(
    windows: Windows, summed: bool, module: DynamicRouting, u: Tensor, weight: Tensor
) -> Tensor:
    votes = window_votes(windows, u, weight, summed)
    return module(votes, softmax=None if summed else partial(softmax, windows))
