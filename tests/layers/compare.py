"""Small networks that are still large enough for every fast form, and ways to compare them."""

from contextlib import contextmanager

import pytest
import torch
from torch import nn

from capsnet.layers import DenseCapsules, DynamicRouting, PrimaryCapsules, Stem

ALL = {"stem", "primary", "dense"}
IN_TORCH = {"stem", "primary"}  # the layers that have a fast form without a compiler

without_kernels = pytest.mark.parametrize("compiled", [False], indirect=True, ids=["torch"])
with_and_without_kernels = pytest.mark.parametrize(
    "compiled", [True, False], indirect=True, ids=["kernels", "torch"]
)


def network(fast=True, **routing):
    return nn.Sequential(
        Stem(1, 16, fast=fast),
        PrimaryCapsules(16, types=2, fast=fast),
        DenseCapsules(72, 8, 5, 4, DynamicRouting(**routing), weight_std=1.0, fast=fast),
    )


def twins(**routing):
    """A fast network, and a plain one with the same weights."""
    fast, plain = network(**routing), network(fast=False, **routing)
    plain.load_state_dict(fast.state_dict())
    return fast, plain


def images(batch=8, dtype=torch.float32):
    return torch.rand(batch, 1, 28, 28, dtype=dtype)


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def loss(output):
    """A number to which every element matters in its own way."""
    weights = torch.arange(output.numel(), device=output.device).cos().view(output.shape)
    return (output * weights).sum()


def results(module, x, function=None):
    """The output of `module`, or of `function` on its weights, and all the gradients."""
    x = x.detach().requires_grad_()
    output = (function or module)(x)
    wanted = [x, *(p for p in module.parameters() if p.requires_grad)]
    return [output, *torch.autograd.grad(loss(output), wanted)]


def error(actual, expected):
    """The largest relative error among pairs of tensors."""
    errors = []
    for a, b in zip(actual, expected, strict=True):
        assert a.shape == b.shape
        a, b = a.detach().cpu().double(), b.detach().cpu().double()
        errors.append((a - b).norm() / b.norm())
    return torch.stack(errors).max().item()  # unlike Python's max, this keeps a NaN
