"""Training batches for segmentation: patches of cases, whose image and mask move together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from capsnet.core.devices import send
from capsnet.data.array_transforms import ArrayAugmentation
from capsnet.data.batches import Batch, Case, TrainingBatches
from capsnet.data.manifest import Manifest
from capsnet.data.plan import moved_mask, resize
from capsnet.data.splits import Lazy
from capsnet.errors import InputError, require_between

KEYS = "shift", "rotate", "stretch", "brightness", "gain", "noise", "erase", "normal"


@dataclass
class Cases(Lazy):
    """Whole images, as examples with the shape of a patch. Only those for training are held."""

    rows: Manifest
    shape_of_one: Sequence[int]
    facts: dict[str, Any]  # by source
    read: Callable[[str], Case]
    spacing: Sequence[float] = ()
    held: dict[str, Any] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        volume = sum(math.prod(self.facts[x].extent) for x in self.rows.source)
        return int((4 * self.shape_of_one[0] + 1) * volume / math.prod(self.spacing))

    def to(self, device: torch.device) -> "Cases":
        return self  # only patches and single cases go to a GPU

    def fingerprints(self) -> Tensor:
        return torch.tensor([self.facts[x].fingerprint for x in self.rows.source]).long()


@dataclass(frozen=True)
class PatchAugmentation(ArrayAugmentation):
    foreground: float = 0.33  # the fraction of patches that are placed on a class
    mirror: Sequence[int] = ()  # axes

    def require_shape(self, shape: Sequence[int]) -> None:
        require_between(0, 1, foreground=self.foreground)
        for key, value in vars(self).items():
            if value and key not in (*KEYS, "foreground", "mirror"):
                raise InputError(f"data.{key} is not for masks, which take {', '.join(KEYS)}.")


class PatchBatches(TrainingBatches):
    augmentation: PatchAugmentation
    draws = 17 + ArrayAugmentation().draws

    def __iter__(self) -> Iterator[Batch]:
        cases, device = self.split.images, self.split.labels.device
        shade = replace(self.augmentation, shift=0, rotate=0, stretch=0)  # `cut` has done those
        for rows, draws in self.plan():
            chosen = zip(cases.rows.source[rows.numpy()], draws, strict=True)
            cuts = (self.cut(*_held(cases, source), each) for source, each in chosen)
            images, masks = map(torch.stack, zip(*cuts, strict=True))
            yield Batch.of(shade(images, send(draws[:, 17:], device)), masks.long())

    def cut(self, image: Tensor, mask: Tensor, places: list[Tensor], draws: Tensor) -> list[Tensor]:
        """Beyond a case are its mean and background. Half are neither turned nor stretched."""
        how, patch, to = self.augmentation, self.split.images.shape[2:], self.split.labels.device
        size, spare = torch.tensor(patch), torch.tensor(mask.shape) - torch.tensor(patch)
        place, flips, *amounts = draws[5:17].view(4, 3)[:, : len(patch)]
        overhang = (size + spare - 1).clamp(max=how.shift)
        low, high = spare.clamp(max=0) - overhang, spare.clamp(min=0) + overhang
        start = low + (place * (high - low + 1)).long()
        if places and draws[0] < how.foreground:
            pixels = places[int(draws[1] * len(places))]
            aim = pixels[int(draws[2] * len(pixels))] - (size * (0.25 + place / 2)).long()
            start = aim.clamp(low, high)
        if draws[3] < 0.5 or not (how.rotate or how.stretch):
            image, mask = (send(crop(x, start, size), to) for x in (image, mask))
        else:
            turn = self.turn(*(2 * how._amounts(each) - 1 for each in amounts))
            margin = ((turn.abs() @ size.float() - size) / 2).ceil().long().clamp(min=0) + 1
            image, mask = (crop(x, start - margin, size + 2 * margin) for x in (image, mask))
            steps = [torch.arange(n, device=to) - (n - 1) / 2 for n in patch]
            grid = torch.stack(torch.meshgrid(*steps, indexing="ij"), dim=-1)[None]
            grid = grid @ send((2 * turn.T / (size + 2 * margin)).flip(1), to)  # x comes first
            move = lambda x: grid_sample(send(x, to)[None], grid, align_corners=False)[0]  # noqa: E731
            image, mask = move(image), moved_mask(mask, move)
        mirrored = [axis - len(patch) for axis in how.mirror if flips[axis] < 0.5]
        lighter = how.brightness * (2 * float(draws[4]) - 1)
        return [image.flip(mirrored) + lighter, mask.flip(mirrored)]

    def turn(self, angles: Tensor, scales: Tensor) -> Tensor:
        """From a patch's pixels to the case's. Thick slices are not turned out of their plane."""
        how, spacing = self.augmentation, torch.tensor(self.split.images.spacing)
        spin = torch.zeros(len(angles), len(angles))
        for angle, (a, b) in zip(angles, combinations(range(len(angles)), 2), strict=False):
            spin[a, b] = math.radians(how.rotate) * angle * (1 / 3 < spacing[a] / spacing[b] < 3)
        turn = torch.linalg.matrix_exp(spin - spin.T) * (1 + how.stretch * scales)
        return turn * spacing / spacing[:, None]


def crop(values: Tensor, start: Tensor, size: Tensor) -> Tensor:
    """A box of the last axes, with 0 where it overhangs."""
    after = start + size - torch.tensor(values.shape[-len(size) :])
    return pad(values, torch.stack([-start, after], dim=1).flip(0).flatten().tolist())


def _held(cases: Cases, source: str) -> tuple[Tensor, Tensor, list[Tensor]]:
    """An image, its mask on the same grid, and some pixels [n,axes] of each class but the first."""
    if source not in cases.held:
        (image,), (mask,), *_ = cases.read(source)
        mask = moved_mask(mask, partial(resize, sides=image.shape[1:]))
        places = ((mask == label).nonzero() for label in mask.unique() if label)
        cases.held[source] = image, mask, [x[:: len(x) // 1000 + 1].clone() for x in places]
    return cases.held[source]
