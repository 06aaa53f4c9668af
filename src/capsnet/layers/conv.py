"""Convolutional capsules, routed window by window (Hinton, Sabour and Frosst, 2018)."""

from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_flags
from capsnet.layers.routed import RoutedLayer
from capsnet.layers.squash import Squash
from capsnet.layers.votes import cast_votes, transform_shape
from capsnet.layers.windows import Windows, unfold


class ConvCapsules(RoutedLayer):
    """Each window of a grid votes for the capsules at its position.

    Maps [B,rows,columns,in_types,D] to [B,rows',columns',out_types,E], as a tensor or `Capsules`.
    The transformations depend on the place in the window and on the two types. A routing that
    takes a `softmax` divides each input's vote among all the outputs that see it, at any position.

    Args:
        padding: Rows and columns of absent capsules around the grid.
        routing: As for `DenseCapsules`, with a window as its I inputs and the types as its outputs.
        matrix: Read each pose as a square matrix, which a transformation multiplies. For 4×4, that
            takes 16 weights where a vector takes 256.
        weight_std, squash, fast: As for `DenseCapsules`.
    """

    on_grid = True

    def __init__(
        self,
        in_types: int,
        in_dim: int,
        out_types: int,
        out_dim: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int = 0,
        routing: nn.Module | None = None,
        *,
        matrix: bool = False,
        weight_std: float | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        require_counts(in_types=in_types, in_dim=in_dim, out_types=out_types, out_dim=out_dim)
        require_counts(kernel_size=kernel_size, stride=stride)
        require_counts(0, padding=padding)
        require_flags(matrix=matrix, fast=fast)
        self.in_types, self.in_dim, self.out_types, self.out_dim = (
            in_types,
            in_dim,
            out_types,
            out_dim,
        )
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        inputs = kernel_size**2 * in_types
        rows, columns = transform_shape(in_dim, out_dim, matrix)
        overlap = max(kernel_size / stride, 1) ** 2  # the windows that share an input's vote
        shape, sizes = (inputs, rows, out_types, columns), (inputs, in_dim, out_dim)
        self._set_up(shape, sizes, routing, weight_std, squash, fast, gain=overlap)

    def grid(self, rows: int, columns: int) -> tuple[int, int]:
        """The rows and columns of outputs that a grid of this size gives."""
        if min(rows, columns) + 2 * self.padding < (size := self.kernel_size):
            raise InputError(
                f"A {rows}×{columns} grid of capsules is smaller than the {size}×{size} kernel. "
                "Use larger images, a smaller kernel or more padding."
            )
        return self._windows(rows, columns).positions

    def votes(self, u: Tensor) -> Tensor:
        """[B,rows,columns,in_types,D] -> [B·positions,I,J,E]."""
        return cast_votes(unfold(self.windows(u), self.as_grid(u)), self.weight)

    def as_grid(self, values: Tensor) -> Tensor:
        return nn.functional.pad(values, [0] * 4 + [self.padding] * 4) if self.padding else values

    def windows(self, u: Tensor) -> Windows:
        return self._windows(*u.shape[1:3])

    def check(self, u: Tensor) -> None:
        if u.shape[3:] != (self.in_types, self.in_dim):
            raise InputError(
                f"Expected capsules [B, rows, columns, {self.in_types}, {self.in_dim}], "
                f"got {list(u.shape)}."
            )
        self.grid(*u.shape[1:3])

    def _windows(self, rows: int, columns: int) -> Windows:
        rows, columns = rows + 2 * self.padding, columns + 2 * self.padding
        return Windows(rows, columns, self.in_types, self.kernel_size, self.stride)

    def extra_repr(self) -> str:
        return (
            f"{self.in_types}×{self.in_dim} -> {self.out_types}×{self.out_dim}, "
            f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
        )
