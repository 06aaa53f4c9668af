"""How accuracy falls as images are rotated, scaled, sheared, noisy or blurred."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torchvision.transforms.functional import gaussian_blur

from capsnet.data import Split
from capsnet.data.transforms import Colour, filled, warp
from capsnet.models.running import infer
from capsnet.tasks.metrics import Totals

AMOUNTS = {
    "rotation": [10.0 * step for step in range(-6, 7)],  # degrees, anticlockwise
    "scale": [step / 10 for step in range(5, 16)],
    "shear": [step / 10 for step in range(-6, 7)],
    "noise": [step / 10 for step in range(6)],  # the standard deviation, for pixels in 0..1
    "blur": [step / 2 for step in range(7)],  # the Gaussian's standard deviation, in pixels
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


def noisy(images: Tensor, deviation: float, generator: torch.Generator) -> Tensor:
    return (images + deviation * torch.randn(images.shape, generator=generator)).clamp(0, 1)


def blurred(images: Tensor, deviation: float) -> Tensor:
    # The edges are mirrored, so the kernel cannot reach further than the image is wide.
    sides = [2 * min(math.ceil(3 * deviation), side - 1) + 1 for side in images.shape[:1:-1]]
    return gaussian_blur(images, sides, [deviation]) if deviation else images


def robustness(
    model: nn.Module,
    split: Split,
    batch_size: int = 128,
    extend_edges: bool = False,
    fill: Colour = 0,
    names: Iterable[str] = AMOUNTS,
    seed: int = 0,
) -> Curves:
    """Score a model in eval mode under each change on its own."""
    totals = Totals(sync_on_compute=False)
    generator = torch.Generator()

    def changed(images: Tensor, name: str, amount: float) -> Tensor:
        if name == "noise":
            return noisy(images, amount, generator)
        if name == "blur":
            return blurred(images, amount)
        return change(images, **{name: amount}, extend_edges=extend_edges, fill=fill)

    def accuracy(name: str, amount: float) -> float:
        generator.manual_seed(seed)  # every model and amount gets the same noise
        batches = (changed(images / 255, name, amount) for images in split.images.split(batch_size))
        totals.update(infer(model, batches).scores, split.labels.view(len(split), -1), {})
        return totals.take()["accuracy"]

    return {name: {amount: accuracy(name, amount) for amount in AMOUNTS[name]} for name in names}
