"""From a grid of capsules to one for each class (Hinton, Sabour and Frosst, 2018, section 4.1)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_between, require_counts, require_flags
from capsnet.layers.geometry import AXES, by
from capsnet.layers.routed import RoutedLayer
from capsnet.layers.squash import Squash
from capsnet.layers.votes import cast_votes, transform_shape


class ClassCapsules(RoutedLayer):
    """Every capsule of a grid votes for every class: [B,*sides,in_types,D] -> [B,J,E].

    Args:
        grid: The one to three sides of the input.
        shared: Use one transformation for each type and class, at every position.
        coordinates: Coordinate addition, by which shared transformations keep a vote's place. Its
            place on each axis, from −½ to ½ of this across the grid, is added to the top of the
            matrix's last column, or to a vector's first entries. 0 adds nothing.
        routing, matrix, weight_std, squash, fast: As for `ConvCapsules`.
    """

    def __init__(
        self,
        grid: Sequence[int],
        in_types: int,
        in_dim: int,
        out_capsules: int,
        out_dim: int,
        routing: nn.Module | None = None,
        *,
        matrix: bool = False,
        shared: bool = True,
        coordinates: float = 1.0,
        weight_std: float | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(grid, Sequence) or len(grid) not in AXES:
            raise InputError(f"grid must be the input's sides, like (rows, columns), not {grid!r}.")
        require_counts(**dict(zip(AXES[len(grid)].split(", "), grid, strict=True)))
        require_counts(in_types=in_types, in_dim=in_dim, out_capsules=out_capsules)
        require_counts(len(grid) ** (2 if matrix else 1) if coordinates else 1, out_dim=out_dim)
        require_between(0, coordinates=coordinates)
        require_flags(matrix=matrix, shared=shared, fast=fast)
        self.in_types, self.in_shape = in_types, (*grid, in_types, in_dim)
        self.out_capsules, self.out_dim = out_capsules, out_dim
        self.in_capsules = math.prod(grid) * in_types
        rows, columns = transform_shape(in_dim, out_dim, matrix)
        shape = in_types if shared else self.in_capsules, rows, out_capsules, columns
        sizes = self.in_capsules, in_dim, out_dim
        self._set_up(shape, sizes, routing, weight_std, squash, fast)
        if coordinates:
            offsets = torch.zeros(*grid, in_types, out_dim)
            for axis, side in enumerate(grid):
                entry = offsets[..., (axis + 1) * columns - 1 if matrix else axis].movedim(axis, -1)
                entry[:] = coordinates * ((torch.arange(side) + 0.5) / side - 0.5)
            self.offsets = offsets.flatten(0, -2)

    def votes(self, u: Tensor) -> Tensor:
        """[B,*sides,in_types,D] -> [B,I,J,E]."""
        votes = cast_votes(u.flatten(1, -2), self.transforms())
        return votes if self.offsets is None else votes + self.offsets[:, None]

    def transforms(self) -> Tensor:
        return self.weight.repeat(self.in_capsules // len(self.weight), 1, 1, 1)

    def check(self, u: Tensor) -> None:
        if u.shape[1:] != self.in_shape:
            shape = ", ".join(map(str, self.in_shape))
            raise InputError(f"Expected capsules [B, {shape}], got {list(u.shape)}.")

    def extra_repr(self) -> str:
        return f"{by(self.in_shape)} -> {self.out_capsules}×{self.out_dim}"
