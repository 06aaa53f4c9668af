"""The Toom-Cook convolution, with its transforms and products fused in primary.c."""

from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from capsnet.layers.fast import toom_cook
from capsnet.layers.fast.convolution import axes, cut, join, plain
from capsnet.layers.fast.guard import backward_is_safe, plain_gradients
from capsnet.layers.fast.kernels.library import Library, ceil, find, need
from capsnet.layers.fast.toom_cook import Axis

SIDE = len(toom_cook.POINTS) + 1  # a phase can have one input more, which no output reads
FEATURES, MAPS = 0, 2  # primary.c's Kind
SPREAD_TILES = 16  # in a task
MAX_TILES = 256  # in a task, so that its sums stay in the cache
WIDE = 32  # output channels in a task, at most, which share one reading of the features
DEEP = 64  # input channels in a task for the weights' gradient, at most


def library(features: Tensor, weight: Tensor, stride: int) -> Library | None:
    rows, columns = axes(features, weight, stride)
    sizes = {"HEIGHT": rows.tile_inputs, "WIDTH": columns.tile_inputs, "SIDE": SIDE}
    return find("primary", weight.dtype, KERNEL=rows.taps, STRIDE=stride, **sizes)


def convolve(features: Tensor, weight: Tensor, stride: int) -> Tensor:
    """`conv2d` with no bias, and channels last in the result: [B,C,H,W] -> [B,H',W',O]."""
    rows, columns = axes(features, weight, stride)
    code = need(library(features, weight, stride))
    tiles, outputs = cut(features.permute(0, 2, 3, 1), rows, columns), len(weight)
    plan = _Plan(code, rows, columns, _matrices(rows, columns, weight.dtype))
    more_outputs, more_inputs = (-size % code.block for size in weight.shape[:2])
    if more_inputs:
        tiles = nn.functional.pad(tiles, [0, more_inputs])
    if more_inputs or more_outputs:
        weight = nn.functional.pad(weight, [0, 0, 0, 0, 0, more_inputs, 0, more_outputs])
    maps = _CompiledConvolution.apply(tiles.contiguous(), weight.contiguous(), plan)
    return join(maps[..., :outputs] if more_outputs else maps, rows, columns)


class _CompiledConvolution(torch.autograd.Function):
    """Tiles [N,H,W,C] and weight [O,C,K,K] -> [N,H',W',O]."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, weight: Tensor, plan: "_Plan") -> Tensor:
        points = plan.spread(tiles, FEATURES)
        ctx.save_for_backward(tiles, weight, points)
        ctx.plan = plan
        sides = plan.rows.tile_outputs, plan.columns.tile_outputs
        return plan.convolve(points, weight, tiles.new_empty(len(tiles), *sides, len(weight)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (tiles, weight, points), plan = ctx.saved_tensors, ctx.plan
        if not backward_is_safe(grad):
            return *plain_gradients(partial(plain, plan.rows.stride), (tiles, weight), grad), None
        grad_points = plan.spread(grad.contiguous(), MAPS)
        grad_tiles = grad_weight = None
        if ctx.needs_input_grad[1]:
            grad_weight = plan.weight_gradient(points, grad_points, weight, len(tiles))
        if ctx.needs_input_grad[0]:
            grad_tiles = plan.convolve(grad_points, weight, tiles.new_empty(tiles.shape), back=True)
        return grad_tiles, grad_weight, None


class _Plan(NamedTuple):
    """The tasks of primary.c, each with the memory that it needs."""

    code: Library
    rows: Axis
    columns: Axis
    matrices: Tensor

    @property
    def points(self) -> int:
        return self.rows.points * self.columns.points

    def spread(self, x: Tensor, kind: int) -> Tensor:
        tiles, blocks = len(x), x.shape[3] // self.code.block
        phases = 1 if kind == MAPS else self.rows.stride**2
        points = x.new_empty(phases, self.points, blocks * (tiles | 1) | 1, self.code.block)
        tasks = phases * ceil(tiles, SPREAD_TILES)
        self.code.run("spread", tasks, self.matrices, x, points, kind, tiles, blocks, SPREAD_TILES)
        return points

    def convolve(self, points: Tensor, weight: Tensor, y: Tensor, back: bool = False) -> Tensor:
        tiles, blocks, depth = len(y), y.shape[3] // self.code.block, weight.shape[0 if back else 1]
        # Each part transforms the kernel again, so there are only enough to keep the threads busy.
        threads, block = torch.get_num_threads(), self.code.block
        part = ceil(tiles, max(ceil(tiles, MAX_TILES), ceil(threads, blocks)))
        wide = min(max(blocks // (2 * threads), 1), ceil(WIDE, block))
        scratch = self._kernel_scratch(wide * depth) + self.points * (wide * part | 1) * block
        sizes = back, tiles, depth // block, blocks, wide, part
        tasks = ceil(blocks, wide) * ceil(tiles, part)
        self.code.run("convolve", tasks, self.matrices, points, weight, y, *sizes, scratch=scratch)
        return y

    def weight_gradient(self, features: Tensor, maps: Tensor, weight: Tensor, tiles: int) -> Tensor:
        grad = weight.new_empty(weight.shape)
        out_blocks, in_blocks = (size // self.code.block for size in weight.shape[:2])
        part = min(ceil(in_blocks, 2), ceil(DEEP, self.code.block))
        scratch = self._kernel_scratch(part * self.code.block) + 2 * tiles
        arguments = self.matrices, features, maps, grad, tiles, in_blocks, out_blocks, part
        tasks = out_blocks * ceil(in_blocks, part)
        self.code.run("weight_gradient", tasks, *arguments, scratch=scratch)
        return grad

    def _kernel_scratch(self, channels: int) -> int:
        return (channels * self.rows.taps**2 + self.points * (channels | 1)) * self.code.block


@cache
def _matrices(rows: Axis, columns: Axis, dtype: torch.dtype) -> Tensor:
    """As primary.c's `Matrices`."""
    padded = torch.zeros(2, 3, rows.stride, SIDE, SIDE, dtype=dtype, device="cpu")
    for by_kind, axis in zip(padded, (rows, columns), strict=True):
        for phase in range(axis.stride):
            matrices = toom_cook.of_phase(axis, phase)
            for room, matrix in zip(by_kind[:, phase], matrices, strict=True):
                room[: len(matrix), : matrix.shape[1]] = matrix
    return padded
