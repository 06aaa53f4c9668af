"""How tensors lie in memory: channels last for speed, but never on Apple's GPUs.

There, before about torch 2.14, batch norm gives wrong gradients for a channels-last or permuted
input (pytorch/pytorch#175189), and pooling can give wrong values (pytorch/pytorch#174345).
"""

from typing import TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

CONTIGUOUS_ON = "mps"


def contiguous_on_mps(x: Tensor) -> Tensor:
    return x.contiguous() if x.device.type == CONTIGUOUS_ON else x


def channels_last(images: Tensor) -> Tensor:
    """Images [B,C,*axes] in the memory layout in which a CPU convolves and pools fastest.

    `contiguous` would leave images of one channel as they are, and `to` fails under `vmap`.
    """
    if images.device.type == CONTIGUOUS_ON:
        return images.contiguous()
    pixels = images.movedim(1, -1).clone(memory_format=torch.contiguous_format)
    return pixels.movedim(-1, 1)


def batch_norm(axes: int, channels: int, affine: bool = True) -> nn.Module:
    return guard_norms(getattr(nn, f"BatchNorm{axes}d")(channels, affine=affine))


def guard_norms(module: Module) -> Module:
    """Make each batch norm in `module` get a contiguous input and gradient on MPS."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            layer.register_forward_pre_hook(_contiguous_input)
            layer.register_forward_hook(_contiguous_gradient)
    return module


def _contiguous_input(norm: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(map(contiguous_on_mps, inputs))


def _contiguous_gradient(norm: nn.Module, inputs: object, output: Tensor) -> None:
    # The hook would break a compiled graph, which has its own kernels for batch norm.
    eager = not torch.compiler.is_compiling()
    if eager and output.device.type == CONTIGUOUS_ON and output.requires_grad:
        output.register_hook(lambda grad: None if grad is None else grad.contiguous())
