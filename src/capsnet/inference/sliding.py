"""A whole image's mask from a model that takes patches, without all its scores in memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from capsnet.data.plan import resize
from capsnet.models.running import like_weights

BATCH_PIXELS = 2**17


@torch.no_grad()
def segment(model: Any, image: Tensor, sides: Sequence[int] | None = None) -> Tensor:
    """Each pixel's class as uint8, for a prepared image [C,*axes] of any size.

    `sides` are those of the mask, if the image was resampled.
    """
    count, *plane = sides or image.shape[1:]
    centres = (torch.arange(count).double() + 0.5) * image.shape[1] / count - 0.5
    places, done = centres.clamp(0, image.shape[1] - 1).tolist(), 0
    mask, before = torch.empty(count, *plane, dtype=torch.uint8), None
    rows = (row for slab in _slabs(model, image) for row in slab.split(1, dim=1))
    for number, row in enumerate(resize(each, [1, *plane]) for each in rows):
        while done < count and places[done] <= number:
            mixed = row if before is None else row.lerp(before, number - places[done])
            mask[done], done = mixed[:, 0].max(dim=0).indices, done + 1
        before = row
    return mask


def _slabs(model: Any, image: Tensor) -> Iterator[Tensor]:
    """The classes' probabilities [J,rows,…], a few rows at a time along the first axis.

    Windows overlap by half or more, and count most at their centre.
    """
    patch, sides = model.image_shape[1:], image.shape[1:]
    spare = [max(size - side, 0) for size, side in zip(patch, sides, strict=True)]
    if any(spare):
        image = pad(image, [x for n in reversed(spare) for x in (n // 2, n - n // 2)])
    inside = _box([n // 2 for n in spare], sides)
    firsts, *others = map(_starts, image.shape[1:], patch)
    bells = [(-8 * torch.linspace(-1, 1, size).square()).exp() for size in patch]
    bell, sums = reduce(lambda a, b: a[..., None] * b, bells), torch.empty(0)
    step, corners = max(BATCH_PIXELS // math.prod(patch), 1), list(product(*others))
    for first, following in zip(firsts, [*firsts[1:], image.shape[1]], strict=True):
        for group in (corners[n : n + step] for n in range(0, len(corners), step)):
            windows = torch.stack([image[_box([first, *each], patch)] for each in group])
            scores = model(like_weights(windows, model)).scores.float()
            chances = normalize(scores, p=1, dim=1).cpu() * bell
            if not len(sums):
                sums = torch.zeros(scores.shape[1], patch[0], *image.shape[2:])
            for corner, each in zip(group, chances, strict=True):
                sums[_box([0, *corner], patch)] += each
        ready = sums[:, : following - first][inside]
        yield ready / ready.sum(dim=0)
        sums = sums.roll(first - following, dims=1)
        sums[:, first - following :] = 0


def _starts(side: int, size: int) -> list[int]:
    count = math.ceil(2 * (side - size) / size) + 1
    return torch.linspace(0, side - size, count).round().long().unique().tolist()


def _box(corner: Iterable[int], sides: Iterable[int]) -> tuple[slice, ...]:
    return slice(None), *(slice(n, n + side) for n, side in zip(corner, sides, strict=True))
