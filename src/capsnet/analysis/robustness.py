"""How accuracy falls as images are rotated, scaled or sheared."""

import math
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from capsnet.data import Split
from capsnet.data.transforms import Colour, filled, warp
from capsnet.models.running import infer
from capsnet.tasks.metrics import Totals

AMOUNTS = {
    "rotation": [10.0 * step for step in range(-6, 7)],  # degrees, anticlockwise
    "scale": [step / 10 for step in range(5, 16)],
    "shear": [step / 10 for step in range(-6, 7)],
}

Curves = dict[str, dict[float, float]]  # the accuracy at each amount of each change


def change(
    images: Tensor,
    rotation: float = 0.0,
    scale: float = 1.0,
    shear: float = 0.0,
    extend_edges: bool = False,
    fill: Colour = 0,
) -> Tensor:
    """Change all images [B,C,H,W] alike, about their centre."""
    amounts = images.new_tensor([math.radians(rotation), scale, scale, shear])
    angle, scale_x, scale_y, slant = amounts[:, None].expand(-1, len(images))
    return filled(lambda x: warp(x, angle, scale_x, scale_y, slant, extend_edges), images, fill)


def robustness(
    model: nn.Module,
    split: Split,
    batch_size: int = 128,
    extend_edges: bool = False,
    fill: Colour = 0,
) -> Curves:
    """Score a model in eval mode under each change on its own."""
    totals = Totals(sync_on_compute=False)
    changed: Callable[..., Tensor] = partial(change, extend_edges=extend_edges, fill=fill)

    def accuracy(**amount: float) -> float:
        batches = (changed(images / 255, **amount) for images in split.images.split(batch_size))
        totals.update(infer(model, batches).scores, split.labels.view(len(split), -1), {})
        return totals.take()["accuracy"]

    return {
        name: {amount: accuracy(**{name: amount}) for amount in amounts}
        for name, amounts in AMOUNTS.items()
    }
