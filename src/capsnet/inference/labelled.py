"""The part of a data set that is to be scored, in the form that a trained model takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from capsnet.data import Batch, FolderDataModule, ImageDataModule, Split
from capsnet.data.batches import EvaluationBatches, as_batch
from capsnet.data.manifest import SPLITS
from capsnet.data.splits import among, compromised
from capsnet.data.transforms import to_bytes
from capsnet.data.user.datamodule import UserDataModule
from capsnet.data.user.division import Division
from capsnet.errors import InputError, listed
from capsnet.inference.preparation import Preparation
from capsnet.runs.checkpoint import Checkpoint, Description
from capsnet.runs.stored_split import leak_warning, restore_split, union

SERVING = ["read", "val_dataloader", "test_dataloader"]
SERVING += ["on_before_batch_transfer", "on_after_batch_transfer"]


@dataclass(frozen=True)
class Labelled:
    split: str  # one of SPLITS, or all
    batches: Iterable[Batch]  # whose labels count in the model's classes
    seen: Tensor  # [N]: whether the model was trained on each, or for a test also validated
    sources: list[str] = field(default_factory=list)  # of each image, in a user's data
    skipped: list[str] = field(default_factory=list)  # what is wrong with each file left out
    warnings: list[str] = field(default_factory=list)  # which belong beside a score

    def take(self, rows: Tensor) -> Split:
        """The images at these rising rows. The whole split may not fit in memory."""
        parts = [(to_bytes(b.images), b.labels.squeeze(1)) for b in _only(self.batches, rows)]
        return Split(*map(torch.cat, zip(*parts, strict=True)))

    def without(self, dropped: Tensor) -> "Labelled":
        rows = (~dropped).nonzero()[:, 0]
        sources = [self.sources[row] for row in rows] if self.sources else []
        return replace(
            self, batches=_only(self.batches, rows), seen=self.seen[rows], sources=sources
        )


def select(
    data: ImageDataModule, split: str, checkpoint: Checkpoint, preparation: Preparation
) -> Labelled:
    """One split of `data`, or `all` of it. `auto` is the test split, or all of a new data set.

    What the model has met is left out of a held-out split, unless its own run had it there.
    """
    if split not in (choices := ("auto", *SPLITS, "all")):
        raise InputError(f"split must be one of {', '.join(choices)}, not {split!r}.")
    model, from_files = checkpoint.description, _is_plain(data)
    own = restore_split(data, checkpoint, as_trained=from_files)
    if isinstance(data, UserDataModule) and from_files:
        chosen, hashes = _from_files(data, split, model, preparation)
    else:
        chosen, hashes = _as_served(data, "test" if split == "auto" else split, model)

    seen, role = union(own, model.inherited), "val" if split == "val" else "test"
    met = compromised(hashes, seen, role)
    chosen = replace(chosen, seen=chosen.seen | met, warnings=list(data.warnings))
    if isinstance(data, UserDataModule) and data.stored is not None:
        trained = model.config["data"]
        for key, value in vars(data.division).items():
            if value not in (trained.get(key), getattr(Division, key)):
                chosen.warnings.append(f"data.{key} is not applied, since the run's split is used.")
    if split in ("train", "all"):
        return chosen
    if (dropped := met & ~among(hashes, own, role)).all():
        raise InputError(
            f"The model was trained or validated on all {len(met):,} of these images, so they "
            "cannot score it. Choose other data=, or see how it does on them with split=all."
        )
    if dropped.any():
        chosen.warnings.append(
            f"Left out {int(dropped.sum()):,} of the {len(met):,} images, since the model was "
            f"trained{' or validated' * (role == 'test')} on them."
        )
        chosen = chosen.without(dropped)
    if leaks := int(chosen.seen.sum()):
        chosen.warnings.append(leak_warning(leaks, len(chosen.seen), role))
    return chosen


def prepares_pictures(data: ImageDataModule) -> bool:
    """Whether `select` reads the files itself, and so applies a preparation."""
    return isinstance(data, FolderDataModule) and _is_plain(data)


def _is_plain(data: ImageDataModule) -> bool:
    """A subclass that changes the images or the batches is scored on what it makes of them."""
    return all(getattr(type(data), name) is getattr(UserDataModule, name) for name in SERVING)


def _only(batches: Iterable[Batch], rows: Tensor) -> Iterator[Batch]:
    start = 0
    for batch in batches:
        chosen = torch.isin(torch.arange(start, start := start + len(batch.labels)), rows)
        if chosen.any():
            yield Batch(*(each[chosen] for each in batch))


def _batches(data: ImageDataModule, split: str) -> Iterator[Batch]:
    """A split as validation would get it."""
    loaders = {"val": data.val_dataloader, "test": data.test_dataloader}
    plain = EvaluationBatches(data.splits.train, data.batch_size)
    for batch in loaders[split]() if split in loaders else plain:
        yield as_batch(data.on_after_batch_transfer(data.on_before_batch_transfer(batch, 0), 0))


def _as_served(data: ImageDataModule, split: str, model: Description) -> tuple[Labelled, Tensor]:
    _require_shape(data.splits.image_shape, model, "Choose other data=, or another model.")
    indices = _class_indices(data.splits.class_names, model)
    names = SPLITS if split == "all" else [split]
    if split != "all" and not len(getattr(data.splits, split)):
        raise InputError(f"The data's {split} split is empty. Choose another split=.")
    batches = (
        batch._replace(labels=indices[batch.labels])
        for name in names
        for batch in _batches(data, name)
    )
    parts = [getattr(data.splits, name).hashes() for name in names]
    width = max(each.shape[1] for each in parts)
    hashes = torch.cat([each.repeat(1, width)[:, :width] for each in parts])
    return Labelled(split, batches, torch.zeros(len(hashes), dtype=torch.bool)), hashes


def _from_files(
    data: UserDataModule, split: str, model: Description, preparation: Preparation
) -> tuple[Labelled, Tensor]:
    if isinstance(data, FolderDataModule):
        preparation.require_pictures()
        scale = data.pixel_range or preparation.pixel_range
        data.model_framing = replace(preparation, pixel_range=scale).reader
    found, is_own = data.found, data.stored is not None
    if split == "auto":
        split = "test" if is_own or "test" in found.split or data.division.folds else "all"
    as_found = split == "all" or (not is_own and split != "train" and split in found.split)
    whole = found if as_found else data.manifest
    rows = whole.of(*(SPLITS if split == "all" else [split]))
    if not len(rows):
        raise InputError(f"None of the run's {split} images is in {data.path}. Try split=all.")
    _class_indices(rows.label.tolist(), model)
    examples = data.examples(rows)
    if not len(examples.rows):
        raise InputError(
            f"No picture in {data.path} can be scored. {min(examples.failures.values())}"
        )
    usable = Split(examples, _class_indices(examples.rows.label.tolist(), model))
    leaks = np.zeros(len(usable), dtype=bool)
    if is_own and split in ("val", "test"):
        leaks = whole.leaks(split)[
            np.array([each not in examples.failures for each in rows.source])
        ]
    batches, sources = EvaluationBatches(usable, data.batch_size), examples.rows.source.tolist()
    chosen = Labelled(
        split, batches, torch.from_numpy(leaks), sources, [*examples.failures.values()]
    )
    return chosen, examples.hashes()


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
