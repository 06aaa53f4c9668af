"""How a kernel moves over one to three axes, in the terms of torch's convolutions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_flags, require_one_of

Sides = tuple[int, ...]
PerAxis = int | Sequence[int]  # one number for all axes, or one for each

AXES = {1: "length", 2: "rows, columns", 3: "slices, rows, columns"}


@dataclass(frozen=True)  # not a NamedTuple, whose properties torch 2.6 cannot compile
class Geometry:
    """With no axes, there is a single position."""

    size: Sides = ()
    stride: Sides = ()
    padding: Sides = ()
    dilation: Sides = ()
    output_padding: Sides = ()
    transposed: bool = False

    @classmethod
    def of(
        cls,
        axes: int | None,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        output_padding: PerAxis = 0,
        transposed: bool = False,
    ) -> "Geometry":
        """From a layer's arguments. Without `axes`, there are as many as a list has, or else two.

        `padding="same"` divides each side by the stride or, if transposed, multiplies it.
        """
        given = kernel_size, stride, padding, dilation, output_padding
        if axes is None:
            axes = next((len(each) for each in given if _is_list(each)), 2)  # type: ignore[arg-type]
        require_counts(axes=axes)
        require_one_of([*AXES], "axes", axes)
        require_flags(transposed=transposed)
        size, steps, gaps = _per_axis(
            axes, 1, kernel_size=kernel_size, stride=stride, dilation=dilation
        )
        if padding == "same":
            if output_padding:
                raise InputError('padding="same" sets the output_padding. Leave that out.')
            spare = [d * (k - 1) + 1 - s for k, s, d in zip(size, steps, gaps, strict=True)]
            if any(n % 2 and s == 1 for n, s in zip(spare, steps, strict=True)):
                raise InputError(
                    f'padding="same" cannot centre a {by(size)} kernel with a stride of 1. '
                    "Use an odd kernel_size, or a number as the padding."
                )
            padding = [max(n + 1, 0) // 2 for n in spare]
            output_padding = [(2 * p - n) * transposed for p, n in zip(padding, spare, strict=True)]
        elif isinstance(padding, str):
            raise InputError(f'padding must be a number, such as 0, or "same", not {padding!r}.')
        before, after = _per_axis(axes, 0, padding=padding, output_padding=output_padding)
        if any(
            n >= (max(s, d) if transposed else 1)
            for n, s, d in zip(after, steps, gaps, strict=True)
        ):
            raise InputError("output_padding needs transposed=True, and must be under the stride.")
        return cls(size, steps, before, gaps, after, transposed)

    @property
    def taps(self) -> int:
        """The places in the kernel."""
        return math.prod(self.size)

    @property
    def reach(self) -> Sides:
        """The kernel's sides, with its gaps."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True))

    @property
    def overhangs(self) -> bool:
        """Whether a tap can fall where there is no input."""
        return self.transposed or any(self.padding)

    def fans(self) -> tuple[float, float]:
        """Away from the edges: the positions that an output reads, and that read an input."""
        fewer = math.prod(max(k / s, 1) for k, s in zip(self.size, self.stride, strict=True))
        return (fewer, self.taps) if self.transposed else (self.taps, fewer)

    def outputs(self, sides: Iterable[int]) -> Sides:
        """The sides of the output. One under 1 means that the input is too small."""
        axes = zip(sides, self.reach, self.stride, self.padding, self.output_padding, strict=True)
        if self.transposed:
            return tuple((n - 1) * s + reach - 2 * p + more for n, reach, s, p, more in axes)
        return tuple((n + 2 * p - reach) // s + 1 for n, reach, s, p, _ in axes)

    def grid(self, sides: Sequence[int], of: str) -> Sides:
        """As `outputs`, but a wrong input is refused. `of` names what it is made of."""
        if len(sides) != len(self.size):
            raise InputError(
                f"A {by(sides)} grid of {of} does not suit the {by(self.size)} kernel. "
                f"Give the layer axes={len(sides)}."
            )
        if min(*sides, *(outputs := self.outputs(sides))) < 1:
            smaller = "too small for" if self.transposed else "smaller than"
            raise InputError(
                f"A {by(sides)} grid of {of} is {smaller} the {by(self.reach)} kernel. Use larger "
                f"images, a smaller kernel or {'less' if self.transposed else 'more'} padding."
            )
        return outputs

    def smallest(self, outputs: int) -> Sides:
        """The sides of the smallest input of 2 or more that gives at least so many on each axis."""
        axes = zip(self.reach, self.stride, self.padding, strict=True)
        if self.transposed:
            return tuple(max(math.ceil((outputs + 2 * p - n) / s) + 1, 2) for n, s, p in axes)
        return tuple(max(n + (outputs - 1) * s - 2 * p, 2) for n, s, p in axes)

    def module(self, in_channels: int, out_channels: int, bias: bool = True) -> Any:
        kind = getattr(nn, f"Conv{'Transpose' * self.transposed}{len(self.size)}d")
        more = {"output_padding": self.output_padding} if self.transposed else {}
        sizes = self.size, self.stride, self.padding
        return kind(in_channels, out_channels, *sizes, dilation=self.dilation, bias=bias, **more)

    def __str__(self) -> str:
        words = f"kernel_size={self.size}, stride={self.stride}, padding={self.padding}"
        words += f", dilation={self.dilation}" * (max(self.dilation) > 1)
        return words + f", transposed=True, output_padding={self.output_padding}" * self.transposed


def convolve(geometry: Geometry, x: Tensor, weight: Tensor, groups: int) -> Tensor:
    function = getattr(torch, f"conv{'_transpose' * geometry.transposed}{len(geometry.size)}d")
    more = {"output_padding": geometry.output_padding} if geometry.transposed else {}
    steps = geometry.stride, geometry.padding
    return function(x, weight, None, *steps, dilation=geometry.dilation, groups=groups, **more)


def places(geometry: Geometry, sides: Sides, device: torch.device) -> Tensor:
    """The input position under each tap of each output position, [P,taps]. All go row by row.

    Where there is none, it is the number of input positions.
    """
    outputs = geometry.outputs(sides)
    if geometry.transposed:  # which has the same wires, from the other end
        return inverted(_under_taps(geometry, outputs, sides, device), math.prod(outputs))
    return _under_taps(geometry, sides, outputs, device)


def inverted(table: Tensor, count: int) -> Tensor:
    """From `places` among `count` positions to the rows that have each of those under each tap."""
    rows, taps = table.shape
    numbers = torch.arange(rows, device=table.device)[:, None].expand(-1, taps)
    return table.new_full((count + 1, taps), rows).scatter(0, table, numbers)[:-1]


def _under_taps(geometry: Geometry, sides: Sides, outputs: Sides, device: torch.device) -> Tensor:
    table = torch.arange(math.prod(sides), device=device).view(sides)
    if any(geometry.padding):
        around = [n for n in reversed(geometry.padding) for _ in range(2)]
        table = nn.functional.pad(table, around, value=math.prod(sides))
    for axis, count in enumerate(outputs):
        windows = table.unfold(axis, geometry.reach[axis], geometry.stride[axis])
        table = windows.narrow(axis, 0, count)[..., :: geometry.dilation[axis]]
    return table.reshape(-1, geometry.taps).contiguous()


def by(sides: Iterable[int]) -> str:
    return "×".join(map(str, sides))


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _per_axis(axes: int, minimum: int, **values: Any) -> list[Sides]:
    found = []
    for name, value in values.items():
        found.append(tuple(value) if _is_list(value) else (value,) * axes)
        if len(found[-1]) != axes:
            raise InputError(f"{name} takes one number, or one for each of {axes} axes: {value}.")
        for each in found[-1]:
            require_counts(minimum, **{name: each})
    return found
