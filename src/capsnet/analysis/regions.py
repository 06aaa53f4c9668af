"""Which regions of an image voted for a class."""

import torch
from torch import Tensor, nn

from capsnet.analysis.tracing import traces
from capsnet.errors import InputError
from capsnet.models import CapsNet


def regional_votes(model: nn.Module, image: Tensor, label: int) -> Tensor:
    """What each cell of the last routed layer's grid gives to a class: [rows,columns].

    A cell that votes against it is negative. The absolute values add up to 1.
    """
    found = traces(model, image[None], contributions=True)
    last = found[-1] if found else None
    if not (last and last.gives_scores and last.grid and last.contributions is not None):
        raise InputError(
            "Regions need a last routed layer that takes a grid of capsules, gives the class "
            "scores, and has a routing with `steps`. This model has none."
        )
    cells = last.contributions[0, :, label].view(*last.grid, -1).sum(dim=2)
    return cells / cells.abs().sum().clamp(min=1e-30)


def over_image(cells: Tensor, model: nn.Module, height: int, width: int) -> Tensor:
    """Values [rows,columns] at each pixel [H,W], interpolated between the centres of the cells."""
    places = []  # of each pixel, from −1 to 1 across the grid
    for pixels, count in zip((height, width), cells.shape, strict=True):
        covered, start = pixels, 0.0  # as the grid of a padded network does
        if isinstance(model, CapsNet):
            stride = model.primary.stride
            covered, start = count * stride, (field_of_view(model) - stride) / 2
        places.append(2 * (torch.arange(pixels) + 0.5 - start) / covered - 1)
    ys, xs = torch.meshgrid(*places, indexing="ij")
    grid = torch.stack([xs, ys], dim=-1)[None]
    return nn.functional.grid_sample(
        cells[None, None], grid, padding_mode="border", align_corners=False
    )[0, 0]


def field_of_view(model: CapsNet) -> int:
    """The side of the square of pixels that one primary capsule sees."""
    return model.stem.conv.kernel_size[0] + model.primary.kernel_size - 1
