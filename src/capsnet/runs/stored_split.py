"""Giving a data set the split that a trained model's run had."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from capsnet.data import FolderDataModule, ImageDataModule
from capsnet.data.groups import merge
from capsnet.data.manifest import SPLITS, UNUSED, Manifest
from capsnet.data.readers.framing import Framing
from capsnet.data.splits import Seen
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.runs.migrate import recover_split
from capsnet.runs.split_file import apply_split, read_split, stems


def restore_split(data: ImageDataModule, checkpoint: Checkpoint, as_trained: bool = False) -> Seen:
    """Read `data` as the model's run did, with that run's split if this is its data.

    Return what the run has met, and in which split. With `as_trained`, pictures get the model's
    framing whatever the data's keys say.
    """
    model = checkpoint.description
    data.task_name = model.task
    data.prepare_for(model.class_names, model.image_shape, model.preparation)
    seen = union(model.fingerprints, model.digests)
    if not isinstance(data, UserDataModule):
        # Format 1 lists no test images. If the others are the same, they are those of `data`.
        if set(model.fingerprints) not in ({"train"}, {"train", "val"}):
            return seen
        now = torch.cat([data.fingerprints["train"], data.fingerprints["val"]])
        if not now.equal(model.trained_and_validated):
            return seen
        return {name: getattr(data.splits, name).hashes().flatten() for name in SPLITS}
    if as_trained:
        asked = {"pixel_range": data.pixel_range} if data.pixel_range else {}
        data.model_framing = Framing.stored(model.image_shape, model.preparation | asked)
    if "val_fraction" not in (model.config.get("data") or {}):  # it was trained on no such files
        return seen
    stored = _from_file(checkpoint) or _from_digests(checkpoint) or _recovered(data, checkpoint)
    if stored is None or not _is_its_data(data, stored, checkpoint):
        return seen
    data.stored, (data.manifest, changes) = stored, apply_split(stored, data.found)
    data.warnings += changes
    # An epoch keeps its steps, though images may have been removed.
    size = data.sampling.epoch_size(len(stored.of("train")))
    data.sampling = replace(data.sampling, min_epoch_size=size)
    return seen if "test" in model.fingerprints else digests_by_split(stored)


def met_by_name(data: UserDataModule, checkpoint: Checkpoint) -> Seen:
    """The present digests of the files that a run has met, which may have been rewritten since."""
    stored = _from_file(checkpoint)
    if stored is None or not _is_its_data(data, stored, checkpoint):
        return {}
    return digests_by_split(apply_split(stored, data.found)[0])


def digests_by_split(manifest: Manifest) -> dict[str, Tensor]:
    names = (*SPLITS, UNUSED)
    return {name: torch.from_numpy(manifest.digest[manifest.split == name]) for name in names}


def leak_warning(count: int, size: int, split: str, noun: str) -> str:
    name, used = ("validation", "trained") if split == "val" else ("test", "trained or validated")
    return (
        f"The split leaks: {count:,} of the {size:,} {name} {noun} are copies of, or in one group "
        f"with, {noun} that the model was {used} on. So the {name} accuracy overstates how it does "
        "on new ones."
    )


def union(*parts: Seen) -> dict[str, Tensor]:
    found = {name: [part[name] for part in parts if name in part] for name in SPLITS}
    return {name: torch.cat(each).unique() for name, each in found.items() if each}


def split_file(checkpoint: Checkpoint) -> Path | None:
    folder = checkpoint.path.absolute().parent
    path = RunFolder(folder.parent).split
    return path if folder.name == "checkpoints" and path.exists() else None


def _from_file(checkpoint: Checkpoint) -> Manifest | None:
    if (path := split_file(checkpoint)) is None:
        return None
    stored, known = read_split(RunFolder(path.parent)), checkpoint.description.digests
    listed = digests_by_split(stored)
    if "test" in known and not all(listed[name].equal(known[name]) for name in SPLITS):
        raise InputError(
            f"{path} is not the split that {checkpoint.path.name} was trained with, and editing it "
            "cannot undo that. Restore it or delete it. For a split of your own, put the images "
            "in train/, val/ and test/, and start a new run."
        )
    return stored


def _from_digests(checkpoint: Checkpoint) -> Manifest | None:
    """For a checkpoint that has left its run folder."""
    known = checkpoint.description.digests.items()
    parts = [Manifest.of_columns([""] * len(v), split=k, digest=v.numpy()) for k, v in known]
    return Manifest.join(parts) if parts else None


def _recovered(data: UserDataModule, checkpoint: Checkpoint) -> Manifest | None:
    examples, known = data.examples(data.found), checkpoint.description.fingerprints
    prints, wanted = examples.fingerprints().numpy(), torch.cat(list(known.values())).numpy()
    met = np.isin(prints, wanted)
    if not _mostly(met) and not _mostly(np.isin(wanted, prints)):
        return None
    stored = recover_split(examples.rows, prints, known)
    if isinstance(data, FolderDataModule):
        # Only its date tells a new file from a test file, and only if copying has kept the dates.
        dates = np.array([(data.path / source).stat().st_mtime for source in stored.source])
        is_new = dates > checkpoint.path.stat().st_mtime
        stored = stored if is_new[stored.split != "test"].any() else stored[~is_new]
    if lost := int(np.sum(~np.isin(wanted, prints))):
        data.warnings.append(
            f"{lost:,} of the images that this run was trained or validated on are gone or "
            "rewritten. It stored no split, so files that may be those are left out."
        )
    # Such a split knew no groups, but they show whether it leaks.
    reasons = data.division.reasons(examples.of(stored))[1]
    return replace(stored, group=merge(stored, reasons)[0])


def _is_its_data(data: UserDataModule, stored: Manifest, checkpoint: Checkpoint) -> bool:
    path = Path(str(checkpoint.description.config["data"].get("path"))).expanduser()
    here, there = data.found.digest, stored.digest
    if _mostly(np.isin(here, there)) or _mostly(np.isin(there, here)):
        return True
    # All of them may have been resized. Elsewhere, other data may share many names such as 1.jpg.
    old, new = (set(zip(stems(each), each.label, strict=True)) for each in (stored, data.found))
    in_place = path.resolve() == data.path.resolve()
    return len(old & new) > (len(old) / 2 if in_place else 0.9 * len(old | new))


def _mostly(flags: np.ndarray) -> bool:
    return bool(flags.sum() > len(flags) / 2)
