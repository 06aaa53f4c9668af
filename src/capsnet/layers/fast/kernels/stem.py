"""The stem's convolution and ReLU, fused in stem.c."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_input

from capsnet.layers.fast.guard import backward_is_safe, plain_gradients
from capsnet.layers.fast.kernels.library import Library, ceil, find, need

PARTS = 32  # of the batch, at most, each with its own sum for the weights' gradient
PIECE = 64  # pixels, whose gradient stays in the cache


def library(weight: Tensor) -> Library | None:
    return find("stem", weight.dtype, CHANNELS=weight.shape[1], KERNEL=weight.shape[2])


def convolve_and_relu(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`conv2d` of stride 1 and a ReLU: [B,C,H,W] -> [B,O,H',W'], channels last in memory."""
    code, channels = need(library(weight)), len(weight)
    if more := -channels % code.block:
        weight = nn.functional.pad(weight, [0] * 7 + [more])
        bias = nn.functional.pad(bias, [0, more])
    features = _Stem.apply(images.contiguous(), weight, bias.contiguous(), code)
    return (features[..., :channels] if more else features).permute(0, 3, 1, 2)


class _Stem(torch.autograd.Function):
    """Images [B,C,H,W] -> [B,H',W',O]."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor, code: Library) -> Tensor:
        sides = (side - weight.shape[2] + 1 for side in images.shape[2:])
        features = images.new_empty(len(images), *sides, len(weight))
        blocks = weight.flatten(1).unflatten(0, (-1, code.block)).mT.contiguous()
        sizes = *images.shape[2:], len(blocks)
        code.run("convolve", len(images), images, blocks, bias, features, *sizes)
        ctx.save_for_backward(images, weight, bias, features)
        ctx.code = code
        return features

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (images, weight, bias, features), code = ctx.saved_tensors, ctx.code
        if not backward_is_safe(grad):
            return *plain_gradients(_plain, (images, weight, bias), grad), None
        grad_images = grad_weight = grad_bias = None
        if ctx.needs_input_grad[0]:
            passed = grad.masked_fill(features <= 0, 0).permute(0, 3, 1, 2)
            grad_images = conv2d_input(images.shape, weight, passed)
        if any(ctx.needs_input_grad[1:]):
            part, blocks = ceil(len(images), PARTS), len(weight) // code.block
            tasks, scratch = ceil(len(images), part), (PIECE | 1) * len(weight)
            sums = grad.new_empty(tasks, blocks, weight[0].numel() + 1, code.block)
            tensors = *(x.contiguous() for x in (images, features, grad)), sums
            sizes = len(images), *images.shape[2:], blocks, part, PIECE
            code.run("weight_gradient", tasks, *tensors, *sizes, scratch=scratch)
            by_channel = sums.sum(0).mT.flatten(0, 1)
            grad_weight, grad_bias = by_channel[:, :-1].reshape(weight.shape), by_channel[:, -1]
        return grad_images, grad_weight, grad_bias, None


def _plain(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.conv2d(images, weight, bias).relu().permute(0, 2, 3, 1)
