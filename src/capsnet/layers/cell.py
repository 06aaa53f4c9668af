"""The residual cell of DeepCaps (Rajasegaran and others, 2019)."""

from typing import Any

from torch import Tensor, nn

from capsnet.layers.capsules import Capsules, as_vectors
from capsnet.layers.conv import ConvCapsules
from capsnet.layers.geometry import PerAxis, Sides
from capsnet.layers.squash import Squash
from capsnet.layers.unrouted import UnroutedCapsules


class CapsuleCell(nn.Module):
    """Three unrouted layers in a row, and a fourth that skips the last two. Their sum is not
    squashed again, so its lengths reach 2.

    Maps [B,*sides,in_types,D] to [B,*sides / stride,out_types,E].

    Args:
        routing: If given, the skip is a `ConvCapsules` with summed votes, whose input types share
            their transformations.
        axes, norm, squash, fast: As for `UnroutedCapsules`.
    """

    def __init__(
        self,
        in_types: int,
        in_dim: int,
        out_types: int,
        out_dim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 2,
        routing: nn.Module | None = None,
        *,
        axes: int | None = None,
        norm: bool | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        options: dict[str, Any] = {"axes": axes, "norm": norm, "squash": squash, "fast": fast}
        options["padding"] = "same"
        out = self.out_types, self.out_dim = out_types, out_dim
        self.entry = UnroutedCapsules(in_types, in_dim, *out, kernel_size, stride, **options)
        options |= {"kernel_size": self.entry.geometry.size}

        def unrouted() -> nn.Module:
            return UnroutedCapsules(*out, *out, **options)

        self.main = nn.Sequential(unrouted(), unrouted())
        self.skip = (
            unrouted()
            if routing is None
            else ConvCapsules(*out, *out, routing=routing, summed=True, share_types=True, **options)
        )

    def grid(self, *sides: int) -> Sides:
        """The sides of the grid of outputs that a grid of inputs with these gives."""
        return self.entry.grid(*sides)

    def forward(self, inputs: Tensor | Capsules) -> Tensor:
        u = self.entry(inputs)
        return self.main(u) + as_vectors(self.skip(u))
