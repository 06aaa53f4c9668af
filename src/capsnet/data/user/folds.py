"""Splits that keep each group whole, and the folds of cross-validation."""

from collections.abc import Mapping, Sequence

import numpy as np

from capsnet.data.user.examples import Examples, listed, warn
from capsnet.errors import InputError


def divide(
    found: Mapping[str, Examples], fractions: Mapping[str, float], folds: int | None, fold: int
) -> dict[str, Examples]:
    """As `complete`, by whole groups. With `folds`, one of them is the first missing split."""
    train, missing = found["train"], [split for split in fractions if split not in found]
    names, labels = np.unique(train.labels, return_inverse=True)
    own = np.arange(len(train)) if train.groups is None else train.groups
    groups = np.unique(own, return_inverse=True)[1]
    left, held = np.ones(len(train), dtype=bool), {}
    if folds and not missing:
        raise InputError(
            f"{train.source} comes with validation and test splits, so no fold is left to choose. "
            "Pool one of them with the training split, or leave data.folds out."
        )
    if folds:
        # A class with one group can only be trained on.
        spread = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])
        free = ~np.isin(groups, groups[spread[labels] == 1])
        held[missing.pop(0)] = chosen = np.zeros(len(train), dtype=bool)
        chosen[free] = _deal(labels[free], groups[free], [1 / folds] * folds) == fold
        left &= ~chosen
    if missing:
        wanted = [fractions[split] * len(train) / left.sum() for split in missing]
        parts = np.full(len(train), -1)
        parts[left] = _deal(labels[left], groups[left], [max(1 - sum(wanted), 0.1), *wanted])
        _cover_classes(parts, labels, groups, len(missing))
        held |= {split: parts == number for number, split in enumerate(missing, start=1)}
        left = parts == 0
    things = "images" if train.groups is None else "groups"
    if not all(rows.any() for rows in held.values()) or len(set(labels[left])) < len(names):
        raise InputError(
            f"{train.source} has too few {things} ({groups.max() + 1:,}) to train on every "
            f"class and hold some out. Add {things}" + (", or lower data.folds." if folds else ".")
        )
    if scarce := {names[j] for rows in held.values() for j in set(labels) - set(labels[rows])}:
        warn(f"These classes have too few {things} to be in every split: {listed(sorted(scarce))}.")
    made = {split: train[np.flatnonzero(rows)] for split, rows in (held | {"train": left}).items()}
    return {**found, **made}


def _deal(labels: np.ndarray, groups: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Each image's part, such that every part has about its fraction of every class.

    Groups go, largest first, to where they add least to the squared error of those fractions.
    """
    parts = np.zeros(len(labels), dtype=int)
    if not len(labels):
        return parts
    totals, wanted = np.bincount(labels), np.array(fractions)
    members = np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum()[:-1])
    # NumPy promises never to change RandomState's stream, so neither will the splits.
    shuffled = [members[each] for each in np.random.RandomState(0).permutation(len(members))]
    counts = np.zeros((len(wanted), len(totals)), dtype=int)
    for rows in sorted(filter(len, shuffled), key=len, reverse=True):
        classes, added = np.unique(labels[rows], return_counts=True)
        error = (added * (2 * counts[:, classes] + added) / totals[classes] ** 2).sum(axis=1)
        parts[rows] = part = np.lexsort([counts.sum(axis=1) / wanted, error / wanted])[0]
        counts[part, classes] += added
    return parts


def _cover_classes(parts: np.ndarray, labels: np.ndarray, groups: np.ndarray, held: int) -> None:
    """Give each part a group of each class that it lacks: training first, the others from it."""
    sizes = np.bincount(groups)
    for part in range(held + 1):
        for label in np.setdiff1d(labels, labels[parts == part]):
            offered = (labels == label) & (parts == 0 if part else parts > 0)
            for group in sorted(set(groups[offered]), key=lambda each: (sizes[each], each)):
                rows = groups == group
                if not part or np.isin(labels[rows], labels[(parts == 0) & ~rows]).all():
                    parts[rows] = part
                    break
