"""The passes of dynamic routing in convolutional capsules, fused in grid.c."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from capsnet.layers.fast.kernels.library import Library, ceil, copies_of, find, need
from capsnet.layers.geometry import inverted, places
from capsnet.layers.windows import Windows

BAND = 256  # positions in a task, at least, so that those with the same taps can fill the lanes


def library(windows: Windows, summed: bool, weight: Tensor) -> Library | None:
    """For weights [taps·types,D,J,E]."""
    sizes = dict(zip("DJE", weight.shape[1:], strict=True))
    return find("grid", weight.dtype, TAPS=windows.geometry.taps, SUMMED=int(summed), **sizes)


class Plan(NamedTuple):
    """grid.c's `Layer` describes the tables."""

    table: Tensor
    members: Tensor
    others: int


@lru_cache(32)
def plan(windows: Windows, summed: bool, batch: int, lanes: int, most_bands: int) -> Plan:
    """Cut the batch's positions into bands, and each band into groups with much the same taps.

    A band adds to positions beyond its own, but never to the same as the next band but one. So
    the even bands can run at once, and then the odd ones.
    """
    children = places(windows.geometry, windows.sides, torch.device("cpu"))
    parents = inverted(children, math.prod(windows.sides))
    table, inverse = (children, parents) if summed else (parents, children)
    owners, count = len(table), batch * len(table)

    reach = int((inverse.where(inverse < owners, 0).amax(1) - inverse.amin(1)).max())
    size = lanes * ceil(max(reach, min(BAND, count), ceil(count, most_bands)), lanes)
    likeness = (table < len(inverse)).double() @ torch.arange(1, table.shape[1] + 1).double().sqrt()
    likeness = torch.cat([likeness.repeat(batch), likeness.new_full([-count % size], math.inf)])
    members = likeness.view(-1, size).argsort(stable=True)
    members = (members + size * torch.arange(len(members))[:, None]).view(len(members), -1, lanes)

    return Plan(table, members.where(members < count, -1), len(inverse))


class GridVotes:
    """A `rounds.Votes` for a grid u [B,*sides,types,D]. Its sums are [B·positions,J,E].

    A number for each vote would be most of the memory. So what it keeps for a round's couplings is
    the probe that they follow from, and for the logits' gradient nothing.
    """

    def __init__(
        self, windows: Windows, summed: bool, slot: bool, u: Tensor, weight: Tensor
    ) -> None:
        self.code, self.u = need(library(windows, summed, weight)), u.contiguous()
        self.taps, self.types, self.slot = windows.geometry.taps, windows.types, slot
        _, self.in_dim, self.outputs, self.dim = weight.shape
        self.weight = weight.unflatten(0, (self.taps, -1)).permute(1, 3, 0, 2, 4).contiguous()
        with torch.device("cpu"):
            self.plan = plan(windows, summed, len(u), self.code.lanes, 2 * copies_of(weight))
        self.shape = len(u) * math.prod(windows.positions), self.outputs, self.dim
        self.sources, self.targets = (self.taps, 1) if summed else (1, self.taps)

    def new_couplings(self, rounds: int) -> Tensor:
        return self.u.new_empty(rounds, *self.shape)

    def add_up(self) -> Tensor:
        return self._sum("add_up")

    def weigh(
        self, probe: Tensor, couplings: Tensor | None, kept: Tensor | None, slot: bool
    ) -> Tensor:
        if couplings is not None:
            return self._sum("weigh", couplings, probe.contiguous())
        return self._sum("weigh", probe.contiguous() if kept is None else kept.copy_(probe), None)

    def gather(
        self, vectors: Tensor, couplings: Tensor, grad_logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        if detached := len(grad_logits) < len(couplings):  # which leaves the histories out
            vectors = torch.cat([vectors, couplings.transpose(0, 1)], dim=1)
        row, lanes = self.outputs * self.dim, self.code.lanes
        copies, wide = ceil(len(self.plan.members), 2), ceil(row, lanes) * lanes
        grad_u = torch.zeros_like(self.u)
        grad_weight = self.u.new_zeros(copies, self.taps * self.types, self.in_dim, wide)
        spare = wide + self.sources * self.types * self.in_dim
        spare += vectors.shape[1] * self.targets * (row + self.types * self.outputs)
        self._run("gather", spare, vectors, len(couplings), detached, grad_u, grad_weight)
        return grad_u, grad_weight.sum(0)[..., :row].unflatten(2, (self.outputs, self.dim))

    def _sum(self, task: str, *arguments: Tensor | None) -> Tensor:
        totals = self.u.new_zeros(self.shape)
        spare = self.outputs * (2 * self.dim + self.targets * self.types * (2 + self.dim))
        self._run(task, spare, totals, *arguments)
        return totals

    def _run(self, task: str, spare: int, *arguments: Tensor | int | None) -> None:
        table, members, others = self.plan
        bands, groups, lanes = members.shape
        sizes = self.types, len(table), others, groups, self.slot
        scratch = (self.sources * self.types * self.in_dim + spare) * lanes
        for parity in range(min(bands, 2)):
            layer = self.u, self.weight, table, members, *sizes, parity
            self.code.run(task, ceil(bands - parity, 2), *layer, *arguments, scratch=scratch)
