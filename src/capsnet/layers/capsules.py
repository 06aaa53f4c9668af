"""Capsules whose presence is a number of its own, and not the length of a vector."""

from typing import NamedTuple

from torch import Tensor

from capsnet.errors import InputError
from capsnet.layers.geometry import AXES, Geometry
from capsnet.layers.squash import length


class Capsules(NamedTuple):
    poses: Tensor
    """[B,I,D] or, on a grid, [B,*sides,types,D]. A matrix is read row by row."""
    activations: Tensor
    """In 0..1, one for each pose."""

    @classmethod
    def of(cls, capsules: "Tensor | Capsules") -> "Capsules":
        """Either kind of capsules as this kind. A plain vector's activation is its length."""
        if isinstance(capsules, Tensor):
            return cls(capsules, length(capsules))
        poses_of(capsules)
        return capsules


def poses_of(capsules: Tensor | Capsules) -> Tensor:
    if isinstance(capsules, Tensor):
        return capsules
    if not isinstance(capsules, Capsules):
        raise InputError(f"Expected a tensor or Capsules, got a {type(capsules).__name__}.")
    poses, activations = capsules
    if activations.shape != poses.shape[:-1]:
        raise InputError(
            f"Poses {list(poses.shape)} need activations {list(poses.shape[:-1])}, "
            f"not {list(activations.shape)}."
        )
    return poses


def require_grid(poses: Tensor, geometry: Geometry, types: int, dim: int) -> None:
    """Refuse poses that are no grid of such capsules, or one that the kernel does not fit."""
    if poses.shape[1 + (axes := len(geometry.size)) :] != (types, dim):
        raise InputError(
            f"Expected capsules [B, {AXES[axes]}, {types}, {dim}], got {list(poses.shape)}."
        )
    geometry.grid(poses.shape[1:-2], "capsules")


def as_vectors(capsules: Tensor | Capsules) -> Tensor:
    """For a routing that knows nothing of activations: an absent capsule casts a vote of zero."""
    if isinstance(capsules, Tensor):
        return capsules
    return capsules.poses * capsules.activations[..., None].to(capsules.poses.dtype)
