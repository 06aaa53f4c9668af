"""What a model's input is: its shape, its scale, and how a file becomes one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

ARRAYS = {"array": "arrays", "sound": "clips", "scene": "patches", "masks": "cases"}  # by reader


@dataclass(frozen=True)
class InputSpec:
    """A checkpoint and an exported model store it as `image_shape` and `preparation`.

    A model takes pictures in 0..1 and arrays in their own units. It subtracts `offset` and divides
    by `scale` itself, so that no caller can forget to.
    """

    shape: tuple[int, ...]  # (C, *axes), with one to three axes
    offset: Sequence[float]  # one for all channels, or one for each
    scale: Sequence[float]
    reader: Mapping[str, Any]  # its `method`, and that method's settings

    @classmethod
    def stored(cls, shape: Sequence[int], preparation: Mapping[str, Any]) -> "InputSpec":
        offset, scale = preparation.get("normalize", ([0.0], [1.0]))
        return cls(tuple(shape), offset, scale, preparation)

    @property
    def kind(self) -> str:
        """`picture`, or one of `ARRAYS`."""
        return method if (method := self.reader["method"]) in ARRAYS else "picture"

    @property
    def is_picture(self) -> bool:
        return self.kind == "picture"

    @property
    def noun(self) -> str:
        """What messages call several of them."""
        is_series = self.kind == "array" and len(self.shape) == 2
        return "series" if is_series else ARRAYS.get(self.kind, "images")

    def shown(self, inputs: Tensor) -> Tensor:
        """Inputs [...,C,*axes] in 0..1, as a decoder draws them."""
        if self.is_picture:
            return inputs
        offset, scale = (
            torch.stack([inputs.new_full([1] * (len(self.shape) - 1), x) for x in each])
            for each in (self.offset, self.scale)
        )
        return ((inputs - offset) / scale).sigmoid()


def as_input(stored: Tensor) -> Tensor:
    """What a model takes, from what a split holds: bytes become 0..1, and floats stay."""
    return stored / 255 if stored.dtype == torch.uint8 else stored
