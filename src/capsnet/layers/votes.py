"""Votes from poses: a vector times a D×E matrix, or a square matrix times another."""

import math

import torch
from torch import Tensor

from capsnet.errors import InputError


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
