"""The ConvCaps layer of DeepCaps (Rajasegaran and others, 2019), which does not route."""

from torch import Tensor, nn

from capsnet.errors import require_counts, require_flags, require_functions
from capsnet.layers.capsules import Capsules, as_vectors, require_grid
from capsnet.layers.convolving import Convolving
from capsnet.layers.fast import forms
from capsnet.layers.geometry import Geometry, PerAxis, Sides
from capsnet.layers.squash import Squash, normalised, squash


class UnroutedCapsules(Convolving):
    """Each capsule is the squashed sum of all its votes, which is one convolution.

    Maps [B,*sides,in_types,D] to [B,*sides',out_types,E]. The arguments are `ConvCapsules`'.

    Args:
        norm: The paper has none, but without it a new stack's capsules fade within a few layers.
            By default it is on if there are several output types.
    """

    def __init__(
        self,
        in_types: int,
        in_dim: int,
        out_types: int,
        out_dim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        *,
        dilation: PerAxis = 1,
        transposed: bool = False,
        output_padding: PerAxis = 0,
        axes: int | None = None,
        norm: bool | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        require_counts(in_types=in_types, in_dim=in_dim, out_types=out_types, out_dim=out_dim)
        require_flags(norm=(norm := out_types > 1 if norm is None else norm))
        require_functions(squash=squash)
        geometry = Geometry.of(
            axes, kernel_size, stride, padding, dilation, output_padding, transposed
        )
        super().__init__(geometry, in_types * in_dim, out_types * out_dim, bias=True, fast=fast)
        self.in_types, self.in_dim = in_types, in_dim
        self.out_types, self.out_dim, self.squash = out_types, out_dim, squash
        self.norm = norm
        nn.init.zeros_(self.conv.bias)  # or sixteen biases would drown the input

    def grid(self, *sides: int) -> Sides:
        """The sides of the grid of outputs that a grid of inputs with these gives."""
        return self.geometry.grid(sides, "capsules")

    def forward(self, inputs: Tensor | Capsules) -> Tensor:
        require_grid(u := as_vectors(inputs), self.geometry, self.in_types, self.in_dim)
        s = self.maps(u.flatten(-2).movedim(-1, 1)).unflatten(-1, (-1, self.out_dim))
        s, chosen = normalised(s) if self.norm else s, self.squash or squash
        return forms.squash(chosen, s) if self.fast else chosen(s)
