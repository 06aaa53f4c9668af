"""The ConvCaps layer of DeepCaps (Rajasegaran and others, 2019), which does not route."""

from torch import Tensor, nn

from capsnet.errors import require_counts, require_flags, require_functions
from capsnet.layers.capsules import Capsules, as_vectors, require_grid
from capsnet.layers.convolving import Convolving, batch_norm_for
from capsnet.layers.fast import forms
from capsnet.layers.geometry import Geometry, PerAxis, Sides
from capsnet.layers.squash import Squash, squash


class UnroutedCapsules(Convolving):
    """Each capsule is the squashed sum of all its votes, which is one convolution.

    Maps [B,*sides,in_types,D] to [B,*sides',out_types,E]. The arguments are `ConvCapsules`'.

    Args:
        batch_norm: Normalise the sums, in place of a bias. The paper does not, but without it a
            new stack of sixteen layers gives capsules of no length.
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
        batch_norm: bool = True,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        require_counts(in_types=in_types, in_dim=in_dim, out_types=out_types, out_dim=out_dim)
        require_flags(batch_norm=batch_norm)
        require_functions(squash=squash)
        geometry = Geometry.of(
            axes, kernel_size, stride, padding, dilation, output_padding, transposed
        )
        super().__init__(geometry, in_types * in_dim, out_types * out_dim, not batch_norm, fast)
        self.in_types, self.in_dim = in_types, in_dim
        self.out_types, self.out_dim, self.squash = out_types, out_dim, squash
        self.norm: nn.Module = nn.Identity()
        if batch_norm:  # a sum of length 1 is squashed to ½
            self.norm = norm = batch_norm_for(geometry, out_types * out_dim)
            nn.init.constant_(norm.weight, out_dim**-0.5)

    def grid(self, *sides: int) -> Sides:
        """The sides of the grid of outputs that a grid of inputs with these gives."""
        return self.geometry.grid(sides, "capsules")

    def forward(self, inputs: Tensor | Capsules) -> Tensor:
        require_grid(u := as_vectors(inputs), self.geometry, self.in_types, self.in_dim)
        maps = self.norm(self.maps(u.flatten(-2).movedim(-1, 1)).movedim(-1, 1))
        s, chosen = maps.movedim(1, -1).unflatten(-1, (-1, self.out_dim)), self.squash or squash
        return forms.squash(chosen, s) if self.fast else chosen(s)
