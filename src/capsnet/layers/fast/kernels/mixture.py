"""An E-step and the moments that follow from it, fused in mixture.c."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from capsnet.layers.fast.kernels.library import Library, ceil, copies_of, find, need
from capsnet.layers.routing import mixture
from capsnet.layers.windows import Windows, children, softmax

PIECE = 4  # entries of a vote that are worked on together, in registers


def library(poses: Tensor, weight: Tensor) -> Library | None:
    rows, columns = poses.shape[-1] // weight.shape[1], weight.shape[3]
    sizes = {"ROWS": rows, "D": weight.shape[1], "COLUMNS": columns, "WIDTH": _width(rows, columns)}
    return find("mixture", weight.dtype, **sizes)


def _width(rows: int, columns: int) -> int:
    """The columns of a vote in one piece."""
    return next(n for n in range(max(PIECE // rows, 1), 0, -1) if columns % n == 0)


class Passes:
    """The votes of a row of poses by weights [I,D,J,columns]. See mixture.c for the layouts."""

    def __init__(
        self,
        poses: Tensor,
        activations: Tensor,
        weight: Tensor,
        offsets: Tensor | None,
        windows: Windows,
    ) -> None:
        self.code, self.offsets, self.windows = need(library(poses, weight)), offsets, windows
        self.poses, self.activations = poses, activations
        self.inputs, depth, self.outputs, columns = weight.shape
        rows, lanes = poses.shape[-1] // depth, self.code.lanes
        self.dim, self.blocks = rows * columns, ceil(self.outputs, lanes)
        self.table = children(windows, poses.device)
        self.positions = len(self.table)
        self.children = activations.shape[1:].numel()
        weight = self._widen(weight.mT).unflatten(3, (-1, lanes))
        weight = weight.unflatten(2, (-1, _width(rows, columns)))  # [I,D,piece,WIDTH,block,LANES]
        self.weight = weight.permute(4, 2, 0, 1, 3, 5).contiguous()

    def forward(self, gaussians: Tensor) -> tuple[Tensor, Tensor]:
        """The moments [N,1+2E,J] and the couplings. Without `gaussians`, those are uniform."""
        batch, wide = len(self.poses), self.blocks * self.code.lanes
        if gaussians.numel():
            coupling = self.poses.new_empty(batch * self.positions, self.inputs, wide)
        else:  # one sample's serve for all
            zeros = self.poses.new_zeros(self.positions, self.inputs, self.outputs)
            coupling = self._widen(softmax(self.windows, zeros, self.table.flatten()))
        moments = self.poses.new_empty(batch * self.positions, 1 + 2 * self.dim, wide)
        scratch = max(2 * self.children, self.inputs * (1 + self.dim)) * self.code.lanes
        self.code.run("forward", batch, *self._layer(gaussians, coupling, moments), scratch=scratch)
        return self._narrow(moments), coupling

    def backward(
        self, gaussians: Tensor, coupling: Tensor, moments: Tensor, grad: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The gradients of the poses, the activations, the weights and the Gaussians."""
        batch, grad = len(self.poses), self._widen(grad)
        part = ceil(batch, copies_of(self.weight))
        grad_poses, grad_activations = map(torch.empty_like, (self.poses, self.activations))
        grad_weight = self.weight.new_empty(ceil(batch, part), *self.weight.shape)
        grad_gaussians = torch.empty_like(grad) if gaussians.numel() else None
        grads = grad, grad_poses, grad_activations, grad_weight, grad_gaussians
        vectors = self.positions * self.blocks * (self.inputs + self.dim) + self.children
        vectors += self.blocks * (7 * self.dim + 1)  # the Factors
        arguments = *self._layer(gaussians, coupling, self._widen(moments)), *grads, batch, part
        self.code.run("backward", len(grad_weight), *arguments, scratch=vectors * self.code.lanes)
        grad_weight = grad_weight.sum(0).permute(2, 3, 1, 4, 0, 5).flatten(4).flatten(2, 3)
        if grad_gaussians is not None:
            grad_gaussians = self._narrow(grad_gaussians)
        return grad_poses, grad_activations, self._narrow(grad_weight).mT, grad_gaussians

    def _layer(
        self, gaussians: Tensor, coupling: Tensor, moments: Tensor
    ) -> tuple[Tensor | int | None, ...]:
        guard = self.weight.new_full((1,), mixture.GUARD)
        offsets = None if self.offsets is None else self.offsets.to(self.weight).contiguous()
        votes = self.poses, self.activations, self.weight, offsets, guard
        fit = self._widen(gaussians) if gaussians.numel() else None, coupling, moments
        counts = self.children, self.positions, self.inputs, self.outputs, self.blocks
        return *votes, *fit, self.table, *counts

    def _widen(self, x: Tensor) -> Tensor:
        """[...,J] in whole vectors."""
        missing = -self.outputs % self.code.lanes
        return (pad(x, [0, missing]) if missing else x).contiguous()

    def _narrow(self, x: Tensor) -> Tensor:
        return x if x.shape[-1] == self.outputs else x[..., : self.outputs].contiguous()
