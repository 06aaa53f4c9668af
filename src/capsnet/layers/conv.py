"""Convolutional capsules, routed window by window.

Votes for each place in the window are those of Hinton, Sabour and Frosst, 2018. Summed votes are
those of SegCaps (LaLonde and Bagci, 2018) and DeepCaps (Rajasegaran and others, 2019).
"""

import math

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_flags
from capsnet.layers.capsules import require_grid
from capsnet.layers.geometry import Geometry, PerAxis, Sides
from capsnet.layers.routed import RoutedLayer, routing_or_default, takes_norm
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
            stride, rounding up for an odd kernel, or if transposed multiplies it.
        routing: As for `DenseCapsules`, with a window as its I inputs and the types as its outputs.
        axes: 1, 2 or 3. By default there are as many as `kernel_size` has entries, or else two.
        summed: Add up each type's votes over the window, and route those sums at each position.
        norm: Scale each position's totals to a root mean square length of 1 before the squash, so
            that a stack can neither fade nor saturate. By default summed votes have it, if there
            are several output types and the routing can take it.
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
        require_counts(in_types=in_types, in_dim=in_dim, out_types=out_types, out_dim=out_dim)
        require_flags(summed=summed, share_types=share_types, matrix=matrix, fast=fast)
        self.in_types, self.in_dim = in_types, in_dim
        self.out_types, self.out_dim = out_types, out_dim
        self.summed, self.share_types = summed, share_types
        self.geometry = Geometry.of(
            axes, kernel_size, stride, padding, dilation, output_padding, transposed
        )
        routing = routing_or_default(routing)
        if summed and "inputs" in names(routing):
            raise InputError(
                f"{type(routing).__name__} weighs each vote by its own input's activation, so it "
                "cannot take summed votes. Use a routing without activations, such as dynamic."
            )
        if norm is None:
            norm = summed and out_types > 1 and takes_norm(routing)

        taps, (fan_in, _) = self.geometry.taps, self.geometry.fans()
        inputs = in_types * (1 if summed else taps)
        gain = math.sqrt(inputs / (in_types * fan_in)) * (1 if norm else self._gain(routing))
        rows, columns = transform_shape(in_dim, out_dim, matrix)
        shape = taps * (1 if share_types else in_types), rows, out_types, columns
        self._set_up(
            shape, (inputs, in_dim, out_dim), routing, weight_std, squash, fast, gain, norm
        )

    def grid(self, *sides: int) -> Sides:
        """The sides of the grid of outputs that a grid of inputs with these gives."""
        return self.geometry.grid(sides, "capsules")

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

    def _gain(self, routing: nn.Module) -> float:
        """What keeps a new stack without the norm from fading.

        The squash squares a short length, so inputs of length 1 must first add up to over 2. Less
        will do where iterations add the agreement that long votes have by chance.
        """
        if "softmax" not in names(routing):
            return 1.2
        fan_in, fan_out = self.geometry.fans()
        windows = 1 if self.summed else fan_out  # which share an input's vote
        iterates = getattr(routing, "iterations", 1) > 1 and not getattr(routing, "shared", False)
        chance = (
            iterates * self.out_types / self.out_dim * (1 if self.summed else windows**2 / fan_in)
        )
        return windows * max(2.5 / (1 + chance) ** 0.5, 1.4)

    def extra_repr(self) -> str:
        options = [name for name in ("summed", "norm", "share_types") if getattr(self, name)]
        sizes = f"{self.in_types}×{self.in_dim} -> {self.out_types}×{self.out_dim}"
        return ", ".join([sizes, str(self.geometry), *(f"{name}=True" for name in options)])
