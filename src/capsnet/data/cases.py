"""Whole images with their masks, and the batches of them: patches to train on, cases to score."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from capsnet.data.array_transforms import ArrayAugmentation
from capsnet.data.batches import Batch, EvaluationBatches, TrainingBatches
from capsnet.data.manifest import Manifest
from capsnet.data.plan import moved_mask, resize
from capsnet.errors import InputError, require_between


class Case(NamedTuple):
    """A batch of one whole image, which is scored on the grid of its file."""

    images: Tensor  # [1,C,*sides], as the plan prepares it
    labels: Tensor  # uint8 [1,*sides of the file]
    classes: int = 0  # that there are
    spacing: Sequence[float] = ()
    source: str = ""
    row: int = 0  # in its split


class Ground(NamedTuple):
    """A training case, with its mask on the image's grid."""

    image: Tensor
    mask: Tensor
    places: list[Tensor]  # [n,axes] for each class but the background: some of its pixels


@dataclass
class Cases:
    """As much of a tensor [N,C,*patch] as a `Split` needs. Only training cases are held."""

    dtype = torch.float32
    rows: Manifest
    shape_of_one: Sequence[int]
    facts: dict[str, Any]  # by source, each one's `fingerprint` and `nbytes`
    read: Callable[[str], Case]
    held: dict[str, Ground] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.shape = torch.Size([len(self), *self.shape_of_one])
        self.ndim, self.nbytes = (
            len(self.shape),
            sum(self.facts[x].nbytes for x in self.rows.source),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def ground(self, source: str) -> Ground:
        if source not in self.held:
            (image,), (mask,), *_ = self.read(source)
            if mask.shape != image.shape[1:]:
                mask = moved_mask(mask, partial(resize, sides=image.shape[1:]))
            places = ((mask == label).nonzero() for label in mask.unique() if label)
            self.held[source] = Ground(
                image, mask, [x[:: len(x) // 1000 + 1].clone() for x in places]
            )
        return self.held[source]

    def select(self, rows: Any) -> "Cases":
        return replace(self, rows=self.rows[np.arange(len(self))[np.asarray(rows)]])

    def to(self, device: torch.device) -> "Cases":
        return self  # only patches and single cases go to a GPU

    def fingerprints(self) -> Tensor:
        return torch.tensor(
            [self.facts[x].fingerprint for x in self.rows.source], dtype=torch.int64
        )

    def hashes(self) -> Tensor:
        return torch.column_stack([torch.from_numpy(self.rows.digest), self.fingerprints()])

    def originals(self) -> list[int]:
        return self.rows.digest.tolist()


class CaseBatches(EvaluationBatches):
    """One case for each rank at a time. A rank that is left over gets an empty batch."""

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.ranks)

    def __iter__(self) -> Iterator[Any]:
        cases = self.split.images
        for row in range(self.rank, len(self) * self.ranks, self.ranks):
            found = cases.read(cases.rows.source[row]) if row < len(cases) else None
            yield found._replace(row=row) if found else Case(torch.empty(0), torch.empty(0))


@dataclass(frozen=True)
class PatchAugmentation(ArrayAugmentation):
    """Cuts patches, and moves image and mask together. Half are neither turned nor stretched."""

    foreground: float = 0.33  # the fraction of patches that are placed on a class
    mirror: Sequence[int] = ()  # axes
    spacing: Sequence[float] = ()

    def require_shape(self, shape: Sequence[int]) -> None:
        require_between(0, 1, foreground=self.foreground)
        keys = "shift", "rotate", "stretch", "brightness", "gain", "noise", "erase", "normal"
        for key, value in vars(self).items():
            if value and key not in (*keys, "foreground", "mirror", "spacing"):
                raise InputError(f"data.{key} is not for masks, which take {', '.join(keys)}.")

    @property
    def draws(self) -> int:
        return 17 + super().draws

    def cut(
        self, case: Ground, patch: Sequence[int], draws: Tensor, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """An image [C,*patch] and its mask. Beyond the case are the mean and the background."""
        axes, size, sides = len(patch), torch.tensor(patch), torch.tensor(case.mask.shape)
        place, flips, angles, scales = draws[5:17].view(4, 3)[:, :axes]
        low, high = (
            (sides - size).clamp(max=0) - self.shift,
            (sides - size).clamp(min=0) + self.shift,
        )
        start = low + (place * (high - low + 1)).long()
        if case.places and draws[0] < self.foreground:
            places = case.places[int(draws[1] * len(case.places))]
            aim = places[int(draws[2] * len(places))] - (size * (0.25 + place / 2)).long()
            start = aim.clamp(low, high)
        if draws[3] < 0.5 or not (self.rotate or self.stretch):
            image, mask = (crop(each, start, size).to(device) for each in case[:2])
        else:
            turn = self._turn(2 * self._amounts(angles) - 1, 2 * self._amounts(scales) - 1)
            margin = ((turn.abs() @ size.float() - size) / 2).ceil().long().clamp(min=0) + 1
            image, mask = (crop(x, start - margin, size + 2 * margin).to(device) for x in case[:2])
            steps = [torch.arange(n, device=device) - (n - 1) / 2 for n in patch]
            grid = torch.stack(torch.meshgrid(*steps, indexing="ij"), dim=-1)
            grid = grid @ (2 * turn.T / (size + 2 * margin)).flip(1).to(device)  # x comes first
            move = partial(_sampled, grid)
            image, mask = move(image), moved_mask(mask, move)
        mirrored = [axis - axes for axis in self.mirror if flips[axis] < 0.5]
        lighter = self.brightness * (2 * float(draws[4]) - 1)
        return image.flip(mirrored) + lighter, mask.flip(mirrored)

    def __call__(self, images: Tensor, draws: Tensor) -> Tensor:
        changes = {key: getattr(self, key) for key in ("gain", "noise", "erase", "normal")}
        return ArrayAugmentation(shift=0, **changes)(images, draws[:, 17:])

    def _turn(self, angles: Tensor, scales: Tensor) -> Tensor:
        """From a patch's pixels to the case's. Thick slices are not turned out of their plane."""
        spacing, spin = torch.tensor(self.spacing), torch.zeros(len(angles), len(angles))
        for angle, (a, b) in zip(
            angles, torch.combinations(torch.arange(len(angles))), strict=False
        ):
            spin[a, b] = math.radians(self.rotate) * angle * (1 / 3 < spacing[a] / spacing[b] < 3)
        turn = torch.linalg.matrix_exp(spin - spin.T) * (1 + self.stretch * scales)
        return turn * spacing / spacing[:, None]


class PatchBatches(TrainingBatches):
    augmentation: PatchAugmentation

    def __iter__(self) -> Iterator[Batch]:
        cases, device = self.split.images, self.split.labels.device
        for rows, draws in self.plan():
            chosen = zip(map(cases.ground, cases.rows.source[rows.numpy()]), draws, strict=True)
            cuts = [self.augmentation.cut(x, cases.shape[2:], d, device) for x, d in chosen]
            images, masks = map(torch.stack, zip(*cuts, strict=True))
            yield Batch.of(self.augmentation(images, draws.to(device)), masks.long())


def crop(values: Tensor, start: Tensor, size: Tensor) -> Tensor:
    """A box of the last axes, with 0 where it overhangs."""
    after = start + size - torch.tensor(values.shape[-len(size) :])
    return pad(values, torch.stack([-start, after], dim=1).flip(0).flatten().tolist())


def _sampled(grid: Tensor, image: Tensor) -> Tensor:
    return grid_sample(image[None], grid[None], align_corners=False)[0]
