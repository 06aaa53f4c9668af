"""Votes from poses: a vector times a D×E matrix, or a square matrix times another."""

import math

import torch
from torch import Tensor

from capsnet.errors import InputError
from capsnet.layers.geometry import convolve
from capsnet.layers.windows import Windows, in_a_row, unfold


def transform_shape(in_dim: int, out_dim: int, matrix: bool) -> tuple[int, int]:
    """The rows and columns of one transformation."""
    if not matrix:
        return in_dim, out_dim
    side = math.isqrt(in_dim)
    if not side**2 == in_dim == out_dim:
        raise InputError(
            f"Matrix poses need the same square number as their dim in and out, such as 16 for "
            f"4×4, not {in_dim} and {out_dim}. For other sizes, use vector poses: matrix=False."
        )
    return side, side


def cast_votes(poses: Tensor, weight: Tensor) -> Tensor:
    """Poses [B,I,D] by transformations [I,rows,J,columns] -> [B,I,J,E]. A vector is one row."""
    poses = poses.unflatten(2, (-1, weight.shape[1]))
    return torch.einsum("bird,idjc->bjirc", poses, weight).flatten(3).transpose(1, 2)


def as_linear(weight: Tensor, in_dim: int) -> Tensor:
    """Transformations [I,rows,J,columns] as [I,D,J,E]: a matrix pose's rows each take the same."""
    if weight.shape[1] == in_dim:
        return weight
    eye = torch.eye(weight.shape[1], dtype=weight.dtype, device=weight.device)
    return (eye[:, None, None, :, None] * weight[:, None, :, :, None]).flatten(4).flatten(1, 2)


def window_votes(windows: Windows, u: Tensor, weight: Tensor, summed: bool) -> Tensor:
    """The votes of a grid [B,*sides,types,D] at each position: [N,taps·types,J,E].

    If `summed`, each type's are added up over the window, by one convolution: [N,types,J,E].
    """
    if not summed:
        return cast_votes(unfold(windows, in_a_row(windows, u)), weight)
    geometry, weight = windows.geometry, as_linear(weight, u.shape[-1])
    kernel = (
        weight.flatten(2).unflatten(0, (-1, windows.types)).movedim(0, -1)
    )  # [types,D,J·E,taps]
    kernel = kernel if geometry.transposed else kernel.transpose(1, 2)
    kernel = kernel.flatten(0, 1).unflatten(2, geometry.size)
    # With the channels last in memory, neither the poses nor the votes are copied.
    votes = convolve(geometry, u.flatten(-2).movedim(-1, 1), kernel, groups=windows.types)
    return votes.movedim(1, -1).reshape(-1, windows.types, *weight.shape[2:])
