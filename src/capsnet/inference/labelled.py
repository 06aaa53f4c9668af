"""The part of a data set that is to be scored, in the form that a trained model takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from capsnet.checkpoint import Description
from capsnet.data import Batch, FolderDataModule, ImageDataModule, Split
from capsnet.data.batches import EvaluationBatches, as_batch
from capsnet.data.transforms import to_bytes
from capsnet.data.user.examples import listed
from capsnet.data.user.own import OwnDataModule
from capsnet.data.user.photo_files import Decoded, PhotoFiles, default_workers, fits_in_memory
from capsnet.errors import InputError
from capsnet.inference.preparation import Preparation

SPLITS = ("train", "val", "test")
SERVING = ["read", "val_dataloader", "test_dataloader"]
SERVING += ["on_before_batch_transfer", "on_after_batch_transfer"]


@dataclass(frozen=True)
class Labelled:
    split: str  # one of SPLITS, or all
    batches: Iterable[Batch]  # whose labels count in the model's classes
    seen: Tensor  # [N]: whether each image was among the model's training or validation images
    skipped: list[str] = field(default_factory=list)  # what is wrong with each file left out
    files: list[Path] = field(default_factory=list)  # of each image, if they are picture files

    def take(self, rows: Tensor) -> Split:
        """The images at these rising rows. The whole split may not fit in memory."""
        parts, start = [], 0
        for images, labels, _ in self.batches:
            chosen = torch.isin(torch.arange(start, start := start + len(labels)), rows)
            parts.append((to_bytes(images[chosen]), labels[chosen].squeeze(1)))
        return Split(*map(torch.cat, zip(*parts, strict=True)))


def select(
    data: ImageDataModule, split: str, description: Description, preparation: Preparation
) -> Labelled:
    """One split of `data`, or `all` of it. `auto` is the test split, or all of a new data set."""
    if split not in (choices := ("auto", *SPLITS, "all")):
        raise InputError(f"split must be one of {', '.join(choices)}, not {split!r}.")
    if isinstance(data, OwnDataModule):
        data.follow(description.class_names, preparation.pixel_range, description.named_axes)
    if isinstance(data, FolderDataModule):
        preparation = replace(preparation, pixel_range=data.pixel_range)
    # A subclass that changes the images or the batches is scored on what it makes of them.
    if not isinstance(data, OwnDataModule) or _overrides(data, OwnDataModule, *SERVING):
        return _published(data, "test" if split == "auto" else split, description)
    if split != "auto" or "test" in data.found or data.folds:
        return _own(data, "test" if split == "auto" else split, description, preparation)
    # With no test split in the files, only a model that trained on them needs one held out.
    everything = _own(data, "all", description, preparation)
    if 0.5 * len(everything.seen) < everything.seen.sum() < len(everything.seen):
        held_out = _own(data, "test", description, preparation)
        if held_out.seen.sum() < 0.5 * len(held_out.seen):
            return held_out
    return everything


def prepares_pictures(data: ImageDataModule) -> bool:
    """Whether `select` reads the files itself, and so applies a preparation."""
    is_folder = isinstance(data, FolderDataModule)
    return is_folder and not _overrides(data, FolderDataModule, "load", *SERVING)


def _overrides(data: ImageDataModule, base: type, *methods: str) -> bool:
    return any(getattr(type(data), name) is not getattr(base, name) for name in methods)


def _batches(data: ImageDataModule, split: str) -> Iterator[Batch]:
    """A split as validation would get it."""
    loaders = {"val": data.val_dataloader, "test": data.test_dataloader}
    plain = EvaluationBatches(data.splits.train, data.batch_size)
    for batch in loaders[split]() if split in loaders else plain:
        yield as_batch(data.on_after_batch_transfer(data.on_before_batch_transfer(batch, 0), 0))


def _published(data: ImageDataModule, split: str, description: Description) -> Labelled:
    _require_shape(data.splits.image_shape, description, "Choose other data=, or another model.")
    indices = _class_indices(data.splits.class_names, description)
    names = SPLITS if split == "all" else [split]
    if split != "all" and not len(getattr(data.splits, split)):
        raise InputError(f"The data's {split} split is empty. Choose another split=.")
    batches = (
        batch._replace(labels=indices[batch.labels])
        for name in names
        for batch in _batches(data, name)
    )
    fingerprints = torch.cat([getattr(data.splits, name).fingerprints() for name in names])
    return Labelled(split, batches, torch.isin(fingerprints, description.fingerprints))


def _own(
    data: OwnDataModule, split: str, description: Description, preparation: Preparation
) -> Labelled:
    if split == "all":
        parts = list(data.found.values())
    elif split != "train" and split in data.found:
        parts = [data.found[split]]
    else:  # made just as training makes it
        parts = [data.divided()[split]]
    labels = _class_indices([name for part in parts for name in part.labels], description)
    skipped: dict[int, str] = {}
    paths: list[Path] = []
    if prepares_pictures(data):
        paths = [path for part in parts for path in part.images]
        images, skipped = _read_pictures(data, paths, preparation)
    else:
        images = torch.cat([each[:] for each in data.load(parts)])  # which reads lazy ones
        channels, height, width = description.image_shape
        keys = f"data.channels={channels} 'data.image_size=[{height},{width}]'"
        _require_shape(images.shape[1:], description, f"To scale them, add {keys}.")
    if len(skipped) == len(labels):
        raise InputError(f"No picture in {data.path} can be scored. {skipped[0]}")
    usable = Split(images, labels[[row not in skipped for row in range(len(labels))]])
    seen = torch.isin(usable.fingerprints(), description.fingerprints)
    batches = EvaluationBatches(usable, data.batch_size)
    files = [path for row, path in enumerate(paths) if row not in skipped]
    return Labelled(split, batches, seen, [*skipped.values()], files)


def _read_pictures(
    data: OwnDataModule, paths: list[Path], preparation: Preparation
) -> tuple[Tensor, dict[int, str]]:
    """The pictures that can be read, and what is wrong with each of the other rows."""
    preparation.require_pictures()
    stream, workers = getattr(data, "stream", None), getattr(data, "num_workers", None)
    files = PhotoFiles(paths, partial(_decoded, preparation), preparation.image_shape)
    stream = not fits_in_memory(files.shape.numel()) if stream is None else stream
    files.workers = stream * default_workers() if workers is None else workers
    return cast(Tensor, files), files.check(hold=not stream, workers=files.workers)


def _decoded(preparation: Preparation, path: Path) -> Decoded:
    return Decoded(preparation.read(path)[1])


def _class_indices(names: Sequence[str], description: Description) -> Tensor:
    """The model's number for each name. The data's own numbering may be another."""
    known = {name: index for index, name in enumerate(description.class_names)}
    if unknown := sorted(set(names) - set(known)):
        raise InputError(
            f"The data has classes that the model lacks: {listed(unknown)}. The model's are "
            f"{listed(known, 12)}. Name the classes alike, or choose other data= or ckpt_path=."
        )
    return torch.tensor([known[name] for name in names])


def _require_shape(shape: Sequence[int], description: Description, fix: str) -> None:
    if list(shape) != description.image_shape:
        given, taken = ("×".join(map(str, each)) for each in (shape, description.image_shape))
        raise InputError(f"The data's images are {given}, and the model takes {taken}. {fix}")
