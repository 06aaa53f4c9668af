"""Convolutional capsules, routed window by window.

Votes for each place in the window are those of Hinton, Sabour and Frosst, 2018. Summed votes are
those of SegCaps (LaLonde and Bagci, 2018) and DeepCaps (Rajasegaran and others, 2019).
"""

import math

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_flags
from capsnet.layers.capsules import Capsules, as_vectors, require_grid
from capsnet.layers.geometry import Geometry, PerAxis, Sides
from capsnet.layers.precision import full_precision
from capsnet.layers.routed import RoutedLayer, routing_or_default
from capsnet.layers.routing.contract import names
from capsnet.layers.squash import Squash
from capsnet.layers.votes import transform_shape, window_votes
from capsnet.layers.windows import Windows, fold


class ConvCapsules(RoutedLayer):
    """Each window of a grid votes for the capsules at its position.

    Maps [B,*sides,in_types,D] to [B,*sides',out_types,E], as a tensor or `Capsules`. The
    transformations depend on the place in the window and on the two types. A routing that takes a
    `softmax` divides each input's vote among all the outputs that see it, at any position.

    Args:
        kernel_size, stride, padding, dilation, transposed, output_padding: As for torch's
            convolutions. The padding holds absent capsules. "same" divides each side by the
            stride or, if transposed, multiplies it.
        routing: As for `DenseCapsules`, with a window as its I inputs and the types as its outputs.
        axes: 1, 2 or 3. By default there are as many as `kernel_size` has entries, or else two.
        summed: Add up each type's votes over the window, and route those sums at each position.
        norm: Scale each position's inputs to one root mean square, so that no stack can fade. It
            has no parameters. By default summed votes have it.
        share_types: Give all the input types the same transformations.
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
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        routing: nn.Module | None = None,
        *,
        dilation: PerAxis = 1,
        transposed: bool = False,
        output_padding: PerAxis = 0,
        axes: int | None = None,
        summed: bool = False,
        norm: bool | None = None,
        share_types: bool = False,
        matrix: bool = False,
        weight_std: float | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        norm = summed if norm is None else norm
        require_counts(in_types=in_types, in_dim=in_dim, out_types=out_types, out_dim=out_dim)
        require_flags(summed=summed, norm=norm, share_types=share_types, matrix=matrix, fast=fast)
        self.in_types, self.in_dim = in_types, in_dim
        self.out_types, self.out_dim = out_types, out_dim
        self.summed, self.norm, self.share_types = summed, norm, share_types
        self.geometry = Geometry.of(
            axes, kernel_size, stride, padding, dilation, output_padding, transposed
        )
        wanted = names(routing := routing_or_default(routing))
        if "inputs" in wanted and (summed or norm):
            raise InputError(
                f"{type(routing).__name__} weighs each vote by its own input's activation, so it "
                "cannot take summed votes or the norm. Turn both off, or use dynamic routing."
            )

        taps, (fan_in, fan_out) = self.geometry.taps, self.geometry.fans()
        inputs, voters = in_types * (1 if summed else taps), in_types * fan_in
        shares = out_types * (fan_out if "softmax" in wanted and not summed else 1)  # of a vote
        # The norm makes up for a coupling of 1 / shares, so that the weights can be as small as a
        # convolution's, and learn as fast. But long votes agree by chance, and an iteration adds
        # `chance` times the cube of the total's length to it, which is kept to about a half.
        chance = shares / out_dim * (1 if summed else fan_out / fan_in)
        self.input_length = shares / max(2 * chance, 1) ** (1 / 3)
        if hasattr(routing, "initial_std"):
            self.input_length = 1
        gain = 1 if norm else shares * _gain(routing)
        gain *= math.sqrt(inputs / voters) / out_types
        rows, columns = transform_shape(in_dim, out_dim, matrix)
        shape = taps * (1 if share_types else in_types), rows, out_types, columns
        self._set_up(shape, (inputs, in_dim, out_dim), routing, weight_std, squash, fast, gain)

    def grid(self, *sides: int) -> Sides:
        """The sides of the grid of outputs that a grid of inputs with these gives."""
        return self.geometry.grid(sides, "capsules")

    def prepared(self, inputs: Tensor | Capsules) -> Tensor | Capsules:
        if not self.norm:
            return inputs
        u = as_vectors(inputs)
        square = full_precision(u).square().mean(dim=(-2, -1), keepdim=True)
        return (u * (self.input_length * (square * self.in_dim + 1e-6).rsqrt())).to(u.dtype)

    def votes(self, u: Tensor) -> Tensor:
        """[B,*sides,in_types,D] -> [B·positions,I,J,E]."""
        return window_votes(self.windows(u), u, self.transforms(), self.summed)

    def transforms(self) -> Tensor:
        if not self.share_types:
            return self.weight
        return self.weight[:, None].expand(-1, self.in_types, -1, -1, -1).flatten(0, 1)

    def windows(self, u: Tensor) -> Windows:
        return Windows(self.in_types, tuple(u.shape[1:-2]), self.geometry)

    def by_input(self, u: Tensor, coupling: Tensor) -> Tensor:
        """A routing's couplings [N,I,J] as each input's for each type, [B,inputs,J]."""
        windows = self.windows(u)
        if self.summed:  # an input has the mean coupling of the sums that it is in
            coupling = coupling.repeat(1, self.geometry.taps, 1)
            sums = fold(windows, torch.ones_like(coupling)).clamp(min=1)
            return (fold(windows, coupling) / sums)[:, : windows.present]
        return fold(windows, coupling)[:, : windows.present]

    def check(self, u: Tensor) -> None:
        require_grid(u, self.geometry, self.in_types, self.in_dim)

    def extra_repr(self) -> str:
        options = [name for name in ("summed", "norm", "share_types") if getattr(self, name)]
        sizes = f"{self.in_types}×{self.in_dim} -> {self.out_types}×{self.out_dim}"
        return ", ".join([sizes, str(self.geometry), *(f"{name}=True" for name in options)])


def _gain(routing: nn.Module) -> float:
    """What inputs of length 1 first add up to, in a new layer without the norm.

    The squash squares a short length, so under 2 a stack fades, unless agreement adds to it.
    """
    if "softmax" not in names(routing):
        return 1.0
    return 1.4 if getattr(routing, "iterations", 1) > 1 else 2.5
