"""Routed layers in a row, routed one after another or all at once."""

from typing import Any

from torch import Tensor, nn

from capsnet.errors import InputError, require_flags
from capsnet.layers.capsules import Capsules, poses_of
from capsnet.layers.routing.contract import names


class CapsuleStack(nn.Sequential):
    """An `nn.Sequential` of routed layers.

    Args:
        concurrent: The schedule of Tsai and others, 2020. The first iteration is one pass up the
            stack. In each later one, every layer reads its inputs and its own outputs from the
            iteration before. By default it is used if every routing is able to.
    """

    def __init__(self, *layers: Any, concurrent: bool | None = None) -> None:
        super().__init__(*layers)
        routings = [getattr(layer, "routing", layer) for layer in self]
        able = ["parents" in names(each) and hasattr(each, "iterations") for each in routings]
        self.concurrent = all(able) if concurrent is None else concurrent
        require_flags(concurrent=self.concurrent)
        if self.concurrent and not all(able):
            raise InputError(
                f"{type(routings[able.index(False)]).__name__} cannot route concurrently: that "
                "needs a `parents` parameter and an `iterations` attribute. Leave concurrent out, "
                "or use inverted attention routing."
            )

    def forward(self, input: Tensor | Capsules) -> Any:
        if not self.concurrent:
            return super().forward(input)
        layers: list[Any] = list(self)
        capsules = [input]
        for layer in layers:  # with parents of zero, nothing agrees and the coupling is uniform
            zero = poses_of(input).new_zeros(1, 1, 1)
            capsules.append(layer(capsules[-1], parents=zero))
        for iteration in range(1, max(layer.routing.iterations for layer in layers)):
            capsules[1:] = [
                layer(below, parents=poses_of(own)) if iteration < layer.routing.iterations else own
                for layer, below, own in zip(layers, capsules[:-1], capsules[1:], strict=True)
            ]
        return capsules[-1]
