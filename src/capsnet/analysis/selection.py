"""The part of a data set that is to be scored, in the form that a trained model takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from capsnet.data.batches import Batch, EvaluationBatches, as_batch
from capsnet.data.datamodule import ImageDataModule
from capsnet.data.manifest import SPLITS
from capsnet.data.splits import Split, among, compromised
from capsnet.data.user.datamodule import UserDataModule
from capsnet.data.user.division import SplitSettings
from capsnet.data.user.pictures import FolderDataModule
from capsnet.errors import InputError, listed, require_one_of
from capsnet.inference.preparation import Preparation
from capsnet.runs.checkpoint import Checkpoint, Description
from capsnet.runs.stored_split import leak_warning, restore_split, union
from capsnet.tasks.task import task_of

SERVING = ["read", "val_dataloader", "test_dataloader"]
SERVING += ["on_before_batch_transfer", "on_after_batch_transfer"]


@dataclass
class Selection:
    split: str  # one of SPLITS, or all
    batches: Iterable[Batch]  # whose labels count in the model's classes
    hashes: Tensor  # [N,K]
    seen: Tensor  # [N]: whether the model was trained on each, or for a test also validated
    sources: list[str] = field(default_factory=list)  # of each image, in a user's data
    skipped: list[str] = field(default_factory=list)  # what is wrong with each file left out
    warnings: list[str] = field(default_factory=list)  # which belong beside a score

    def __getitem__(self, rows: Tensor) -> "Selection":
        """The images at these rising rows. None is read yet, since a split may be large."""
        sources = [self.sources[row] for row in rows] if self.sources else []
        kept = _only(self.batches, rows), self.hashes[rows], self.seen[rows], sources
        return Selection(self.split, *kept, self.skipped, self.warnings)

    def messages(self) -> list[str]:
        skipped = [f"Skipped: {reason}" for reason in self.skipped]
        return skipped + [f"Warning: {warning}" for warning in self.warnings]


def select(
    data: ImageDataModule, split: str, checkpoint: Checkpoint, method: str | None = None
) -> Selection:
    """One split of `data`, or `all` of it. `auto` is the test split, or all of a new data set.

    What the model has met is left out of a held-out split, unless its own run had it there.
    `method` prepares pictures otherwise than the checkpoint says.
    """
    require_one_of(["auto", *SPLITS, "all"], "split", split)
    model, from_files = checkpoint.description, _is_plain(data)
    preparation = Preparation.of(model, method)
    in_run = restore_split(data, checkpoint, as_trained=from_files)
    if isinstance(data, UserDataModule) and from_files:
        chosen = _from_files(data, split, model, preparation)
    else:
        chosen = _as_served(data, "test" if split == "auto" else split, model)

    role = "val" if split == "val" else "test"
    met = compromised(chosen.hashes, union(in_run, model.inherited), role)
    chosen.seen |= met
    chosen.warnings += data.warnings
    if method and not prepares_pictures(data):
        chosen.warnings.append(
            f"preparation={method} was not applied, since {type(data).__name__} makes its own "
            "images. It is for data=folder."
        )
    if isinstance(data, UserDataModule) and data.stored is not None:
        for key, value in vars(data.division).items():
            if value not in (model.config["data"].get(key), getattr(SplitSettings, key)):
                chosen.warnings.append(f"data.{key} is not applied, since the run's split is used.")
    if split in ("train", "all"):
        return chosen
    if (dropped := met & ~among(chosen.hashes, in_run, role)).all():
        raise InputError(
            f"The model was trained or validated on all {len(met):,} of these images, so they "
            "cannot score it. Choose other data=, or see how it does on them with split=all."
        )
    if dropped.any():
        chosen.warnings.append(
            f"Left out {int(dropped.sum()):,} of the {len(met):,} images, since the model was "
            f"trained{' or validated' * (role == 'test')} on them."
        )
        chosen = chosen[(~dropped).nonzero()[:, 0]]
    if leaks := int(chosen.seen.sum()):
        chosen.warnings.append(leak_warning(leaks, len(chosen.seen), role, model.input.noun))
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
        if chosen.all():
            yield batch
        elif chosen.any():
            yield Batch(*(each[chosen] for each in batch))


def _served(
    data: ImageDataModule, splits: Sequence[str], indices: Tensor, classes: int
) -> Iterator[Batch]:
    """Some splits as validation would get them."""
    loaders = {"val": data.val_dataloader, "test": data.test_dataloader}
    loaders["train"] = lambda: EvaluationBatches(data.splits.train, data.batch_size)
    for each in (batch for split in splits for batch in loaders[split]()):
        batch = as_batch(data.on_after_batch_transfer(data.on_before_batch_transfer(each, 0), 0))
        yield batch._replace(labels=task_of(batch.labels).renumber(batch.labels, indices, classes))


def _as_served(data: ImageDataModule, split: str, model: Description) -> Selection:
    if data.splits.input.is_picture != model.input.is_picture:
        raise InputError(
            f"The data holds {data.splits.input.noun}, and the model takes {model.input.noun}. "
            "Choose other data=, or another model."
        )
    if list(shape := data.splits.image_shape) != model.image_shape:
        given, taken = ("×".join(map(str, each)) for each in (shape, model.image_shape))
        raise InputError(
            f"The data's images are {given}, and the model takes {taken}. "
            "Choose other data=, or another model."
        )
    names = SPLITS if split == "all" else [split]
    indices = _class_indices(data.splits.class_names, model)
    batches = _served(data, names, indices, len(model.class_names))
    parts = [getattr(data.splits, name).hashes() for name in names]
    width = max(each.shape[1] for each in parts)
    if not len(hashes := torch.cat([each.repeat(1, width)[:, :width] for each in parts])):
        raise InputError(f"The data's {split} split is empty. Choose another split=.")
    return Selection(split, batches, hashes, torch.zeros(len(hashes), dtype=torch.bool))


def _from_files(
    data: UserDataModule, split: str, model: Description, preparation: Preparation
) -> Selection:
    if isinstance(data, FolderDataModule):
        preparation.require_pictures()
        scale = data.pixel_range or preparation.pixel_range
        data.model_framing = replace(preparation, pixel_range=scale)
    found, is_stored = data.found, data.stored is not None
    if split == "auto":
        split = "test" if is_stored or "test" in found.split or data.division.folds else "all"
    as_found = split == "all" or (not is_stored and split != "train" and split in found.split)
    whole = found if as_found else data.manifest
    rows = whole.of(*(SPLITS if split == "all" else [split]))
    if not len(rows):
        raise InputError(f"None of the run's {split} images is in {data.path}. Try split=all.")
    _class_indices(list(data.classes_of(rows)), model)
    labels = data.task.encode(rows.label, model.class_names)
    examples = data.examples(rows)
    skipped, sources = [*examples.failures.values()], examples.rows.source.tolist()
    if not sources:
        raise InputError(f"No picture in {data.path} can be scored. {min(skipped)}")
    usable = torch.tensor([source not in examples.failures for source in rows.source])
    leaks = whole.leaks(split) if is_stored and split in ("val", "test") else [False] * len(rows)
    batches = data.evaluation_batches(Split(examples, labels[usable]), data.batch_size)
    seen = torch.tensor(leaks)[usable]
    return Selection(split, batches, examples.hashes(), seen, sources, skipped)


def _class_indices(names: Sequence[str], description: Description) -> Tensor:
    """The model's number for each name. The data's own numbering may be another."""
    known = {name: index for index, name in enumerate(description.class_names)}
    if unknown := sorted(set(names) - set(known)):
        raise InputError(
            f"The data has classes that the model lacks: {listed(unknown)}. The model's are "
            f"{listed(known, 12)}. Name the classes alike, or choose other data= or ckpt_path=."
        )
    return torch.tensor([known[name] for name in names])
