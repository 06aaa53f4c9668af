"""An unpadded, strided convolution in as little as an eighth of the multiplications.

Features and kernel are both taken to the points of `toom_cook`. There the convolution is one matrix
product for each point, and a third transform gives the outputs. N counts tiles, and O output
channels.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capsnet.layers.fast.guard import backward_is_safe, plain_gradients
from capsnet.layers.fast.points import Collector, Transform, spread
from capsnet.layers.fast.toom_cook import Axis, matrices

# Below these, the transforms cost more than the products that they save.
MIN_BATCH, MIN_CHANNELS, MIN_SAVING = 8, 16, 4
WIDE_CHANNELS, WIDE_SAVING = 128, 3  # the transforms' share falls with the channels
WHOLE = 2**14  # up to this many elements at each point, all the points fit in the cache at once


class Plan(NamedTuple):
    """How one convolution is carried out."""

    rows: Axis
    columns: Axis
    dtype: torch.dtype
    whole: bool

    def transforms(self) -> list[Transform]:
        """For the data, the kernel and the output."""
        down, across = matrices(self.rows, self.dtype), matrices(self.columns, self.dtype)
        return [Transform(*pair, self.whole) for pair in zip(down, across, strict=True)]


class KeptKernel:
    """The kernel's transform, kept from one evaluation batch to the next.

    Fused optimisers and edits through `.data` leave a tensor's version counter alone, so the only
    proof that the weights are unchanged is to compare them with a copy.
    """

    def __init__(self) -> None:
        self._kept: tuple[Plan, Tensor, list[Tensor]] | None = None

    def get(self, weight: Tensor, plan: Plan) -> list[Tensor]:
        kept = self._kept  # read once, and replaced whole, since threads may share a model
        if kept is None or kept[0] != plan or not torch.equal(kept[1], weight):
            copy = weight.detach().clone()
            kept = self._kept = (plan, copy, list(_spread_kernel(copy, plan, keep=True)))
        return kept[2]

    def clear(self) -> None:
        self._kept = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KeptKernel, ()  # copies and pickles start empty


def axes(features: Tensor, weight: Tensor, stride: int) -> tuple[Axis, Axis]:
    """The rows and the columns of a convolution."""
    rows, columns = (Axis(features.shape[d], weight.shape[d], stride) for d in (2, 3))
    return rows, columns


def pays(features: Tensor, weight: Tensor, stride: int) -> bool:
    """Whether `convolve` can do this convolution, and beats `conv2d` at it."""
    rows, columns = axes(features, weight, stride)
    is_wide = min(weight.shape[:2]) >= WIDE_CHANNELS
    return (
        len(features) >= MIN_BATCH
        and min(weight.shape[:2]) >= MIN_CHANNELS
        and rows.saving * columns.saving >= (WIDE_SAVING if is_wide else MIN_SAVING)
    )


def convolve(
    features: Tensor, weight: Tensor, stride: int, kept: KeptKernel | None = None
) -> Tensor:
    """`conv2d` with no bias, and channels last in the result: [B,C,H,W] -> [B,H',W',O].

    `kept` is used only where no gradient is wanted.
    """
    rows, columns = axes(features, weight, stride)
    tiles = cut(features.permute(0, 2, 3, 1), rows, columns)
    whole = max(len(tiles), len(weight)) * max(weight.shape[:2]) <= WHOLE
    plan = Plan(rows, columns, weight.dtype, whole)
    if torch.is_grad_enabled() and (tiles.requires_grad or weight.requires_grad):
        maps = _TorchConvolution.apply(tiles, weight, plan)
    else:
        data, _, output = plan.transforms()
        kernel = _spread_kernel(weight, plan) if kept is None else kept.get(weight, plan)
        maps = _multiply(spread(tiles, data), kernel, output)
    return join(maps, rows, columns)


class _TorchConvolution(torch.autograd.Function):
    """Tiles [N,H,W,C] and weight [O,C,K,K] -> [N,H',W',O]."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, weight: Tensor, plan: Plan) -> Tensor:
        data, _, output = plan.transforms()
        data_points = list(spread(tiles, data, keep=True))
        kernel_points = list(_spread_kernel(weight, plan, keep=True))
        ctx.save_for_backward(tiles, weight, *data_points, *kernel_points)
        ctx.plan = plan
        return _multiply(data_points, kernel_points, output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tiles, weight, *points = ctx.saved_tensors
        if not backward_is_safe(grad, compiled=False):
            conv = partial(plain, ctx.plan.rows.stride)
            return *plain_gradients(conv, (tiles, weight), grad), None

        data, kernel, output = ctx.plan.transforms()
        to_tiles, to_weight = Collector(data), Collector(kernel)
        tiles_wanted, weight_wanted, _ = ctx.needs_input_grad
        parts = len(points) // 2
        for g, x, w in zip(spread(grad, output), points[:parts], points[parts:], strict=True):
            if tiles_wanted:
                to_tiles.add_product(g, w)
            if weight_wanted:
                to_weight.add_product(g.mT, x)
        grad_weight = to_weight.finish().permute(0, 3, 1, 2).contiguous() if weight_wanted else None
        return to_tiles.finish() if tiles_wanted else None, grad_weight, None


def plain(stride: int, tiles: Tensor, weight: Tensor) -> Tensor:
    return torch.conv2d(tiles.permute(0, 3, 1, 2), weight, stride=stride).permute(0, 2, 3, 1)


def _spread_kernel(weight: Tensor, plan: Plan, keep: bool = False) -> Iterable[Tensor]:
    _, kernel, _ = plan.transforms()
    return spread(weight.permute(0, 2, 3, 1), kernel, keep=keep)


def _multiply(data: Iterable[Tensor], kernel: Iterable[Tensor], output: Transform) -> Tensor:
    maps = Collector(output)
    for x, w in zip(data, kernel, strict=True):
        maps.add_product(x, w.mT)  # [Q,N,C] @ [Q,C,O]
    return maps.finish()


def cut(features: Tensor, rows: Axis, columns: Axis) -> Tensor:
    """Cut [B,H,W,C] into overlapping tiles, [N,h,w,C]."""
    if rows.tiles == columns.tiles == 1:
        return features
    down, across = _tile_inputs(rows), _tile_inputs(columns)
    pixels = down[:, None, :, None] * columns.size + across[None, :, None, :]
    tiles = features.flatten(1, 2).index_select(1, pixels.flatten())
    return tiles.view(-1, rows.tile_inputs, columns.tile_inputs, features.shape[3])


def _tile_inputs(axis: Axis) -> Tensor:
    starts = torch.arange(axis.tiles, device="cpu") * axis.tile_outputs * axis.stride
    inputs = starts[:, None] + torch.arange(axis.tile_inputs, device="cpu")
    return inputs.clamp(max=axis.size - 1)  # the overhang feeds only outputs that are dropped


def join(maps: Tensor, rows: Axis, columns: Axis) -> Tensor:
    """Lay the tiles' outputs [N,h,w,O] side by side, as [B,H',W',O]."""
    if rows.tiles == columns.tiles == 1:
        return maps
    maps = maps.unflatten(0, (-1, rows.tiles, columns.tiles)).transpose(2, 3)
    return maps.flatten(3, 4).flatten(1, 2)[:, : rows.outputs, : columns.outputs]
