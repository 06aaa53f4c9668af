"""Which regions of an image voted for a class."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from capsnet.analysis.routing import shares
from capsnet.analysis.tracing import Trace, traces
from capsnet.errors import InputError
from capsnet.models import CapsNet, DeepStemCapsNet


class Window(NamedTuple):
    """A square of the image, in pixels, and how far the next one lies."""

    start: int
    side: int
    step: int


def by_cell(trace: Trace, values: Tensor) -> Tensor:
    """Values [...,I,J], summed over each cell of the layer's grid: [...,J,rows,columns].

    Inputs that have no place in the image fill a square.
    """
    if trace.grid:
        return values.mT.unflatten(-1, (*trace.grid, -1)).sum(dim=-1)
    side = math.ceil(math.sqrt(inputs := values.shape[-2]))
    return pad(values.mT, [0, side**2 - inputs]).unflatten(-1, (side, side))


def vote_maps(trace: Trace) -> Tensor:
    """The fraction of each cell's vote that goes to each output: [iteration,B,J,rows,columns].

    A capsule counts by its length, since a short one casts a short vote however it is coupled.
    A cell that casts no vote is NaN.
    """
    lengths = trace.input_lengths[..., None] + 1e-12
    cells = by_cell(trace, shares(torch.stack(trace.couplings)) * lengths)
    return cells / cells.sum(dim=2, keepdim=True)


def regional_votes(model: nn.Module, image: Tensor, label: int | list[int]) -> Tensor:
    """What each cell of the last routed layer's grid gives to some classes: [rows,columns].

    A cell that votes against it is negative. The absolute values add up to 1.
    """
    found = traces(model, image[None], contributions=True)
    last = found[-1] if found else None
    if not (last and last.gives_scores and last.grid and last.contributions is not None):
        raise InputError(
            "Regions need a last routed layer that takes a grid of capsules, gives the class "
            "scores, and has a routing with `steps`. This model has none."
        )
    cells = by_cell(last, last.contributions)[0, label].view(-1, *last.grid).sum(dim=0)
    return cells / cells.abs().sum().clamp(min=1e-30)


def over_image(cells: Tensor, model: nn.Module, height: int, width: int) -> Tensor:
    """Values [rows,columns] at each pixel [H,W], interpolated between the centres of the cells."""
    places = []  # of each pixel, from −1 to 1 across the grid
    for pixels, count in zip((height, width), cells.shape, strict=True):
        start, pitch = cell_spacing(model, pixels, count)
        places.append(2 * (torch.arange(pixels) + 0.5 - start) / (count * pitch) - 1)
    ys, xs = torch.meshgrid(*places, indexing="ij")
    grid = torch.stack([xs, ys], dim=-1)[None]
    return nn.functional.grid_sample(
        cells[None, None], grid, padding_mode="border", align_corners=False
    )[0, 0]


def cell_spacing(model: nn.Module, pixels: int, cells: int) -> tuple[float, float]:
    """Along one side of the image, the pixel at which a grid starts, and the pixels of a cell."""
    if seen := window(model):
        return seen.start + (seen.side - seen.step) / 2, seen.step
    return 0.0, pixels / cells  # as the grid of a padded network does


def window(model: nn.Module) -> Window | None:
    """What the first primary capsule sees, in a model whose stem is a chain of convolutions."""
    if not isinstance(model, CapsNet | DeepStemCapsNet):
        return None
    start, side, step = model.primary.window()
    for conv in reversed([each for each in model.stem.modules() if isinstance(each, nn.Conv2d)]):
        size, stride = conv.kernel_size[-1], conv.stride[-1]
        start, side, step = start * stride, (side - 1) * stride + size, step * stride
    return Window(start, side, step)
