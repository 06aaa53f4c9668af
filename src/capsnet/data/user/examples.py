"""Labelled images as a user's files hold them, and making the splits that those files lack."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lightning.pytorch.utilities import rank_zero_only

from capsnet.errors import InputError

warn = rank_zero_only(logging.getLogger(__name__).warning)

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Examples:
    source: Path
    images: np.ndarray  # paths [N], or uint8 [N,H,W,C]
    labels: np.ndarray  # class names [N]
    groups: np.ndarray | None = None  # names [N] of what has to stay in one split

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.source, self.images[rows], self.labels[rows], groups)


def words(name: str) -> list[str]:
    """The words of `x_train`, `TRAIN` or `trainingSet`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(name: str) -> str | None:
    """The split that a name such as `Training`, `x_val` or `mnist_test` stands for, if any."""
    return next((SPLIT_WORDS[word] for word in reversed(words(name)) if word in SPLIT_WORDS), None)


def by_split(paths: Iterable[Path]) -> dict[str, Path]:
    """Those of some files or folders whose names stand for a split."""
    found: dict[str, Path] = {}
    for path in paths:
        if (split := split_named(path.name)) and found.setdefault(split, path) != path:
            raise InputError(
                f"Both {found[split]} and {path} could be the {split} split. Move one."
            )
    return found


def listed(names: Iterable[object], most: int = 5) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")


def class_names(found: Mapping[str, Examples]) -> list[str]:
    """The training classes: numbers in order of value, then the rest in order of their text."""
    train = found["train"]
    names = set(train.labels.tolist())
    if len(names) < 2:
        raise InputError(f"{train.source} holds one class, {listed(names)}. Training needs two.")
    for split, examples in found.items():
        if unknown := sorted(set(examples.labels.tolist()) - names):
            raise InputError(
                f"The {split} split in {examples.source} has classes with no training images: "
                f"{listed(unknown)}. Spell them as the training split does, or remove them."
            )
    return sorted(names, key=lambda name: (int(name) if name.isdecimal() else np.inf, name))


def complete(found: Mapping[str, Examples], fractions: Mapping[str, float]) -> dict[str, Examples]:
    """Take each missing split's fraction of every class from the training split.

    A split gets at least one image of a class, unless that is the last one left to train on.
    """
    train = found["train"]
    held: dict[str, list[int]] = {split: [] for split in fractions if split not in found}
    if not held:
        return dict(found)
    kept, scarce = [], []
    names, counts = np.unique(train.labels, return_counts=True)
    classes = np.split(train.labels.argsort(kind="stable"), counts.cumsum()[:-1])
    for name, members in zip(names, classes, strict=True):
        # NumPy promises never to change RandomState's stream, so neither will the splits.
        rows = np.random.RandomState(0).permutation(members).tolist()
        for split in held:
            count = min(max(round(fractions[split] * len(members)), 1), len(rows) - 1)
            held[split] += rows[:count]
            rows = rows[count:]
        kept += rows
        if len(members) <= len(held):
            scarce.append(name)
    if not all(held.values()):
        raise InputError(
            f"{train.source} has too few images in each class to set some aside for validation "
            f"and testing. Give each class at least {len(held) + 1}."
        )
    if scarce:
        warn(f"These classes have too few images to be in every split: {listed(scarce)}.")
    made = {split: train[np.sort(rows)] for split, rows in (held | {"train": kept}).items()}
    return {**found, **made}
