"""The capsule non-linearity (equation 1)."""

from collections.abc import Callable

import torch
from torch import Tensor

from capsnet.layers.precision import full_precision

Squash = Callable[[Tensor], Tensor]  # over the last axis


def length(capsules: Tensor, dim: int = -1, keepdim: bool = False) -> Tensor:
    """The Euclidean length in at least fp32. Its gradient at a zero capsule is zero."""
    return torch.linalg.vector_norm(full_precision(capsules), dim=dim, keepdim=keepdim)


def squash(s: Tensor, dim: int = -1) -> Tensor:
    """Keep each vector's direction, and map its length |s| to |s|² / (1 + |s|²)."""
    norm = length(s, dim, keepdim=True)
    # With one |s| cancelled nothing is divided by zero, so no epsilon bends the result.
    return (s * (norm / (1 + norm.square()))).to(s.dtype)


def normalised(totals: Tensor) -> Tensor:
    """Scale vectors [...,J,E] so that the J of them have a root mean square length of 1.

    The squash squares a short length. After this it can neither fade them all nor saturate them.
    """
    square = full_precision(totals).square().mean(dim=(-2, -1), keepdim=True)
    return (totals * (square * totals.shape[-1] + 1e-12).rsqrt()).to(totals.dtype)


def exponential_squash(s: Tensor, dim: int = -1) -> Tensor:
    """Efficient-CapsNet's squash, which maps a length |s| to 1 - exp(-|s|)."""
    # The factor tends to 1 at zero, and has reached it to rounding by this floor.
    norm = length(s, dim, keepdim=True).clamp(min=1e-16)
    # ONNX has no expm1, and 1 - exp(-x) = 2t / (1 + t) with t = tanh(x / 2) is as exact.
    t = (norm / 2).tanh()
    return (s * (2 * t / (1 + t) / norm)).to(s.dtype)
