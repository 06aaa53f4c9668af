"""Cutting a split into batches that do not depend on the device count or on interruptions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from capsnet.core.devices import send
from capsnet.core.inputs import as_input
from capsnet.core.labels import is_multilabel
from capsnet.data.splits import Split
from capsnet.data.splitter import ranks
from capsnet.data.transforms import Augmentation
from capsnet.errors import InputError, require_between, require_counts
from capsnet.tasks.task import task_of

HOST = torch.device("cpu")


class Batch(NamedTuple):
    images: Tensor  # pictures [B,C,H,W] in 0..1, or arrays [B,C,*axes] in their own units
    labels: Tensor  # [B,K], or for multi-label a bool [B,J]
    targets: Tensor  # [B,K,C,H,W]: what the decoder should draw for each label

    @classmethod
    def of(cls, images: Tensor, labels: Tensor) -> "Batch":
        """The batch for labels [B] or [B,K], in which each label's target is the whole image."""
        labels = labels[:, None] if labels.ndim == 1 else labels
        if labels.dtype in (torch.uint8, torch.int8, torch.int16, torch.int32):
            labels = labels.long()
        objects = labels.shape[1] if labels.ndim == 2 and not is_multilabel(labels) else 1
        return cls(images, labels, images[:, None].expand(-1, objects, *images.shape[1:]))

    @classmethod
    def of_split(cls, split: Split) -> "Batch":
        if split.parts is None:
            return cls.of(as_input(split.images), split.labels)
        return cls(as_input(split.images), split.labels, as_input(split.parts))


class Case(NamedTuple):
    """A batch of one whole image, which is scored on the grid of its file."""

    images: Tensor  # [1,C,*sides], as the plan prepares it
    labels: Tensor  # uint8 [1,*sides of the file]
    classes: int = 0  # that there are
    spacing: tuple[float, ...] = ()
    source: str = ""
    row: int = 0  # in its split


def as_batch(batch: Any) -> Batch:
    """A `Batch` from itself, from its three parts, or from images and labels [B] or [B,K]."""
    match batch:
        case Batch():
            return batch
        case [Tensor() as images, *_] if not images.is_floating_point():
            raise InputError(f"Images must be floats in 0..1, not {images.dtype}. Divide by 255.")
        case [Tensor() as images, Tensor() as labels]:
            return Batch.of(images, labels)
        case [Tensor() as images, Tensor() as labels, Tensor() as targets] if (
            targets.ndim == images.ndim + 1
        ):
            return Batch.of(images, labels)._replace(targets=targets)
    raise InputError(
        "A batch must be the tensors (images, labels), or (images, labels, targets [B,K,C,H,W]), "
        f"not {_described(batch)}. Change the data set, or override CapsuleModule.step."
    )


def images_of(batch: Any) -> Tensor:
    match batch:
        case (Tensor() as images) | [Tensor() as images, *_]:
            return images
    raise InputError(f"A batch must be or start with a tensor of images, not {_described(batch)}.")


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor {list(value.shape)}"
    if isinstance(value, Sequence) and len(value) <= 5 and not isinstance(value, str):
        return f"({', '.join(map(_described, value))})"
    return f"a {type(value).__name__}"


@dataclass
class EvaluationBatches:
    """Every image once, in order. Ranks share each batch, so a last share may be empty."""

    split: Split
    batch_size: int
    rank: int = 0
    ranks: int = 1
    mixed: bool = False  # start with one of each class, and keep any first few batches stratified

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        starts = range(0, len(self.split), self.batch_size)
        shares: list[Any] = [slice(n + self.rank, n + self.batch_size, self.ranks) for n in starts]
        if self.mixed and len(self.split):
            labels = self.split.strata()
            order = (ranks(labels) / np.bincount(labels)[labels]).argsort(kind="stable")
            shares = [torch.from_numpy(order[each]) for each in shares]
        yield from map(Batch.of_split, self.split.take(shares))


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
class Sampling:
    """Which images an epoch holds, and in what order. By default, a shuffle of all of them.

    Args:
        balance: A class of n images is drawn in proportion to n^(1 − balance), so at 1 all classes
            are drawn equally often. Of several labels, the rarest counts.
        min_epoch_size: An epoch goes through fewer images than this several times.
        balance_floor: `balance` takes a smaller class for one of this size, since a few images that
            come very often are only learnt by heart.
    """

    balance: float = 0
    min_epoch_size: int = 0
    balance_floor: int = 1

    def __post_init__(self) -> None:
        require_between(0, 1, balance=self.balance)
        require_counts(0, min_epoch_size=self.min_epoch_size)
        require_counts(balance_floor=self.balance_floor)

    def chances(self, sizes: np.ndarray) -> np.ndarray:
        """How often an image is drawn from classes of these sizes, up to a common factor."""
        return sizes.clip(min=self.balance_floor) ** -float(self.balance)

    def epoch_size(self, count: int) -> int:
        return max(count, self.min_epoch_size)

    def repeats(self, count: int) -> bool:
        return bool(self.balance) or count < self.min_epoch_size

    def order(self, labels: Tensor, random: np.random.Generator) -> np.ndarray:
        """An epoch's rows. Each comes as often as its chance implies, rounded up or down."""
        shuffled = random.permutation(len(labels))
        if not self.repeats(len(labels)):
            return shuffled
        chances = np.ones(len(labels))
        if self.balance:
            if labels.numel() > len(labels) and not is_multilabel(labels):
                raise InputError("data.balance needs one label for each image. Set it to 0.")
            classes = task_of(labels).strata(labels).cpu().numpy()
            shuffled = shuffled[classes[shuffled].argsort(kind="stable")]  # so that sums are exact
            chances = self.chances(np.bincount(classes))[classes[shuffled]]
        # Evenly spaced points on the chances, laid end to end.
        size, ends = self.epoch_size(len(labels)), chances.cumsum()
        points = (np.arange(size) + random.random()) * (ends[-1] / size)
        return random.permutation(shuffled[ends[:-1].searchsorted(points, side="right")])


@dataclass
class TrainingBatches:
    """Full batches, shuffled and augmented as a function of the seed and the epoch alone.

    `position` gives the epoch, and the number of its batches that are already done.
    """

    split: Split
    batch_size: int
    augmentation: Augmentation
    seed: int
    position: Callable[[], tuple[int, int]]
    rank: int = 0
    ranks: int = 1
    sampling: Sampling = field(default_factory=Sampling)

    def __len__(self) -> int:
        return self.sampling.epoch_size(len(self.split)) // self.batch_size

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so this runs at the first batch, when Lightning has restored its progress.
        device = self.split.labels.device
        if isinstance(self.split.images, Tensor):
            yield from (self.make(rows, draws) for rows, draws in self.plan(device))
            return
        plan = list(self.plan())  # lazy images are read on the host, ahead of their steps
        for chosen, (_, draws) in zip(self.split.take([r for r, _ in plan]), plan, strict=True):
            yield self.augmented(chosen, send(draws, device))

    def plan(self, device: torch.device = HOST) -> Iterator[tuple[Tensor, Tensor]]:
        """This rank's rows and random numbers, for each batch that is left of the epoch."""
        epoch, done = self.position()
        random = np.random.default_rng([self.seed, epoch])
        order = torch.from_numpy(self.sampling.order(self.split.labels, random)).to(device)
        draws = torch.from_numpy(random.random((len(order), self.draws), np.float32)).to(device)
        if not self.sampling.repeats(len(self.split)):  # they go by image, so that old runs repeat
            draws = draws[order]
        for step in range(done, len(self)):
            start = step * self.batch_size
            share = slice(start + self.rank, start + self.batch_size, self.ranks)
            yield order[share], draws[share]

    @property
    def draws(self) -> int:
        """How many random numbers an example takes."""
        return self.augmentation.draws

    def make(self, rows: Tensor, draws: Tensor) -> Batch:
        return self.augmented(self.split[rows], draws)

    def augmented(self, chosen: Split, draws: Tensor) -> Batch:
        batch = Batch.of(self.augmentation(as_input(chosen.images), draws), chosen.labels)
        if chosen.parts is None:
            return batch
        parts = [self.augmentation(as_input(part), draws) for part in chosen.parts.unbind(1)]
        return batch._replace(targets=torch.stack(parts, dim=1))
