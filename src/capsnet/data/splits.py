"""A data set's images and labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from capsnet.core.devices import send
from capsnet.core.inputs import InputSpec
from capsnet.core.labels import is_multilabel, presence, require_label_form, require_label_range
from capsnet.data.manifest import SPLITS, digest_of
from capsnet.data.splitter import deal, numbered, shuffled
from capsnet.errors import InputError, listed
from capsnet.tasks.task import MULTILABEL, SEGMENTATION, Task, task_of

Seen = Mapping[str, Tensor]  # the int64 hashes of the images that a model has met, by split


@dataclass(frozen=True)
class Split:
    images: Any  # uint8 pictures [N,C,H,W] or floats [N,C,*axes]. Or `LazyImages`, or `Windows`
    labels: Tensor  # int64 [N], or [N,K] if an image shows K objects. Multi-label is a bool [N,J]
    parts: Tensor | None = None  # those objects apart, uint8 [N,K,C,H,W]
    digests: Tensor | None = None  # int64 [N] or [N,K]: hashes of what each image was made from

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Split":
        return self._each(lambda values: values[rows])

    def select(self, rows: Tensor) -> "Split":
        """As `self[rows]`, but lazy images stay unread."""
        return self._each(lambda v: v[rows] if isinstance(v, Tensor) else v.select(rows))

    def take(self, selections: Sequence[Tensor | slice]) -> Iterator["Split"]:
        """`self[rows]` for each selection in turn. Those are on the host."""
        device = self.labels.device
        there = (send(rows, device) if isinstance(rows, Tensor) else rows for rows in selections)
        if isinstance(self.images, Tensor):
            return (self[rows] for rows in there)
        return map(Split, self.images.take(selections), (self.labels[rows] for rows in there))

    def to(self, device: torch.device) -> "Split":
        return self._each(lambda values: values.to(device))

    def hold_out(self, count: int) -> tuple["Split", "Split"]:
        """Return the rest, and `count` images in which each class has its share. Both are shuffled.

        The choice depends on the labels alone, never on a run's seed.
        """
        if count >= len(self):
            raise InputError(
                f"Holding out {count} leaves none of {len(self):,}. Lower data.val_size."
            )
        order = shuffled(len(self))
        held = deal(numbered(self.strata()), np.arange(len(self)), [count])[order] == 0
        return self[torch.from_numpy(order[~held])], self[torch.from_numpy(order[held])]

    def multilabel(self, classes: int) -> "Split":
        """With its class indices as a bool [N,J]. Its objects are then drawn together."""
        marks = presence(torch.column_stack([self.labels]), torch.empty(len(self), classes))
        return replace(self, labels=marks.bool(), parts=None)

    def strata(self) -> np.ndarray:
        labels = _as_marks(self.labels)
        return task_of(labels).strata(labels).cpu().numpy()

    def mean_and_std(self) -> list[list[float]]:
        """Of each channel. One that never changes has a deviation of 1."""
        shape = self.images.shape
        step, first = max(2**22 // shape[1:].numel(), 1), self.images[:1].flatten(2)[..., :1]
        sums = np.zeros((2, shape[1]))
        for start in range(0, len(self), step):  # about one value, so that no offset cancels
            part = (self.images[start : start + step].flatten(2) - first).numpy()
            sums += [part.sum((0, 2), dtype=float), np.square(part, dtype=float).sum((0, 2))]
        mean, square = sums * shape[1] / shape.numel()
        deviation = np.sqrt((square - mean**2).clip(min=0))
        mean += first.flatten().numpy()
        return [mean.tolist(), np.where(deviation > 0, deviation, 1).tolist()]

    def background(self) -> list[float]:
        """The median of each channel in 0..1, over a thousand or so images. MNIST's is 0."""
        if self.images.dtype != torch.uint8:  # the model centres floats
            return [0]
        return [int(channel.median()) / 255 for channel in self.sample().transpose(0, 1).flatten(1)]

    def sample(self) -> Tensor:
        return self.images[:: max(len(self) // 1000, 1)]

    def fingerprints(self) -> Tensor:
        """A 64-bit hash of each image, by which a model's training images can be recognised."""
        if not isinstance(self.images, Tensor):
            return self.images.fingerprints()
        images = self.images.contiguous().numpy()
        return torch.tensor([digest_of(image) for image in images], dtype=torch.int64)

    def hashes(self) -> Tensor:
        """[N,K]: of what each image was made from, if that is known, and then its fingerprint."""
        made_from = [] if self.digests is None else [self.digests]
        return torch.column_stack([*made_from, self.fingerprints()])

    def changed(self, images: Tensor) -> "Split":
        """These examples with other pixels, by which a model still cannot meet them anew."""
        return Split(images, self.labels, digests=self.hashes()[:, 0])

    def _each(self, change: Callable[[Any], Any]) -> "Split":
        return replace(self, **{k: change(v) for k, v in vars(self).items() if v is not None})


class Lazy:
    """As much of a tensor [N,C,*axes] as a `Split` needs. Indexing it gives a real one."""

    dtype = torch.float32
    by_row: tuple[str, ...] = ("rows",)  # the fields with an entry for each
    failures: Any = {}  # noqa: RUF012 (what is wrong with each source that was left out)
    shape = property(lambda self: torch.Size([len(self), *self.shape_of_one]))
    ndim = property(lambda self: len(self.shape))

    def __len__(self: Any) -> int:
        return len(self.rows)

    def select(self: Any, rows: Any) -> Any:
        rows = np.arange(len(self))[np.asarray(rows)]
        return replace(self, **{name: getattr(self, name)[rows] for name in self.by_row})

    def hashes(self: Any) -> torch.Tensor:
        return torch.column_stack([torch.from_numpy(self.rows.digest), self.fingerprints()])

    def originals(self: Any) -> list[int]:
        return self.rows.digest.tolist()


def _as_marks(labels: Tensor) -> Tensor:
    """A column of 0 and 1 for each class, as multi-label's bool, unless every row has one 1."""
    is_table = labels.ndim == 2 and labels.shape[1] > 1 and ((labels == 0) | (labels == 1)).all()
    return labels.bool() if is_table and (labels.sum(dim=1) != 1).any() else labels


def border_colour(images: Tensor) -> list[float]:
    """The median of each channel in 0..1, along the edges of uint8 images [N,C,H,W]."""
    edges = torch.cat([images[:, :, [0, -1]].flatten(2), images[..., [0, -1]].flatten(2)], dim=2)
    return [int(channel.median()) / 255 for channel in edges.transpose(0, 1).flatten(1)]


class Turn(NamedTuple):
    """One object, seen from one angle after another."""

    images: Tensor  # uint8 [N,C,H,W]
    degrees: Tensor  # [N], rising


@dataclass(frozen=True)
class Splits:
    train: Split
    val: Split
    test: Split
    class_names: list[str]
    # How a file becomes an input like these, which checkpoints keep. Floats add their `normalize`.
    preparation: dict[str, Any] = field(default_factory=lambda: {"method": "resize"})
    # What training batches are cut or put together from, where that is not `train` itself.
    source: Split | None = None
    # By class name, real views from all round an object, where the data set has them.
    turns: dict[str, Turn] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, split in zip(SPLITS, self, strict=True):
            if not (hasattr(split.images, "select") and isinstance(split.labels, Tensor)):
                raise InputError(f"The {name} split must hold tensors. Use torch.as_tensor.")
        has_marks = is_multilabel(_as_marks(self.train.labels))
        has_marks &= self.train.labels.shape[1:] == (len(self.class_names),)
        for name, split in zip(SPLITS, self, strict=True):
            images = _checked(split.images, name, self.train.images)
            labels = split.labels.bool() if has_marks else split.labels
            if len(images) != len(labels):
                raise InputError(f"{len(images):,} {name} images have {len(labels):,} labels.")
            require_label_form(torch.column_stack([labels]), len(self.class_names))
            require_label_range(labels, len(self.class_names))
            if images is not split.images or labels is not split.labels:
                vars(self)[name] = replace(split, images=images, labels=labels)
        if self.train.images.dtype != torch.uint8 and len(self.train) and self.task != SEGMENTATION:
            reader = self.preparation if self.input.kind != "picture" else {"method": "array"}
            vars(self)["preparation"] = reader | {"normalize": self.train.mean_and_std()}

    def __iter__(self) -> Iterator[Split]:
        return iter([self.train, self.val, self.test])

    @property
    def image_shape(self) -> tuple[int, ...]:
        return tuple(self.train.images.shape[1:])

    @property
    def input(self) -> InputSpec:
        return InputSpec.stored(self.image_shape, self.preparation)

    @property
    def task(self) -> Task:
        return SEGMENTATION if self.input.kind == "masks" else task_of(self.train.labels)

    def __str__(self) -> str:
        shown = ", ".join(self.class_names[:12]) + (", …" if len(self.class_names) > 12 else "")
        noun = self.input.noun + " in patches" * (self.task is SEGMENTATION)
        return (
            f"{len(self.train):,} training, {len(self.val):,} validation and {len(self.test):,} "
            f"test {noun} of {'×'.join(map(str, self.image_shape))} in {len(self.class_names)} "
            f"classes ({shown}){', multi-label' * (self.task is MULTILABEL)}"
        )


def _checked(images: Any, name: str, train: Any) -> Any:
    """Bytes stay as they are, and floats become float32."""
    is_float, shape = images.dtype.is_floating_point, list(images.shape)
    if not (3 <= images.ndim <= 5 if is_float else (images.dtype, images.ndim) == (torch.uint8, 4)):
        raise InputError(
            f"The {name} split must be uint8 pictures [N,C,H,W] in 0..255, or floats [N,C,…] with "
            f"one to three axes, not {images.dtype} {shape}. Use .byte() or .float(), and for one "
            "channel [:, None]."
        )
    if len(images) and (
        is_float != train.dtype.is_floating_point or shape[1:] != [*train.shape[1:]]
    ):
        raise InputError(
            f"The {name} split is {images.dtype} {shape}, and the training split {train.dtype} "
            f"{list(train.shape)}. Make them alike."
        )
    if is_float and isinstance(images, Tensor):
        images = images.detach().float()
        if rows := (~images.isfinite().flatten(1).all(dim=1)).nonzero()[:, 0].tolist():
            places = listed(f"{name}[{row}]" for row in rows)
            raise InputError(
                f"NaN or infinite values are in {places}. Fill them in, or drop those."
            )
    return images


def bundled_digits() -> Splits:
    """5,000 digits from MNIST's training set, split by class into 3,500, 500 and 1,000."""
    with np.load(Path(__file__).with_name("mnist_sample.npz")) as file:
        images, labels = torch.from_numpy(file["images"]), torch.from_numpy(file["labels"])
    rest, test = Split(images[:, None], labels.long()).hold_out(1000)
    return Splits(*rest.hold_out(500), test, list("0123456789"), {"method": "handwriting"})


def among(hashes: Tensor, seen: Seen, *splits: str) -> Tensor:
    """For the hashes [N,K] of N images, whether each was met in one of `splits`."""
    known = [seen[name] for name in splits if name in seen]
    return torch.isin(hashes, torch.cat([hashes.new_empty(0), *known])).any(dim=1)


def compromised(hashes: Tensor, seen: Seen, split: str) -> Tensor:
    """Validation needs images that it was not trained on. A test, also not chosen on."""
    return among(hashes, seen, *SPLITS[: 1 if split == "val" else 2])
