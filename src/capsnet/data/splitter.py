"""The splitter. It divides groups, never their examples, and gives each part every class."""

from collections.abc import Mapping, Sequence

import numpy as np

from capsnet.errors import InputError


def divide(
    given: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    fractions: Mapping[str, float],
    folds: int | None = None,
    fold: int = 0,
    fixed: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """Each example's split: those of `fractions` that are not `given` are taken from `train`.

    Args:
        labels, groups: Numbers from 0.
        folds, fold: That fold is the first missing split, in place of its fraction.
        fixed: For `train` and `val`, the examples whose groups have to go there.
    """
    splits, pool = given.copy(), given == "train"
    missing = [name for name in fractions if name not in given]
    if folds and not missing:
        raise InputError(
            "The data comes with validation and test splits, so no fold is left to choose. "
            "Pool one of them with the training split, or leave data.folds out."
        )
    # A class with one group can only be trained on.
    free = pool & ~np.isin(groups, groups[pool & (groups_by_class(labels, groups, pool) == 1)])
    for name, chosen in (fixed or {}).items():
        rows = free & np.isin(groups, groups[chosen])
        splits[rows] = name if name in missing else "train"
        free &= ~rows
    if folds:
        parts = deal(labels[free], groups[free], [free.sum() / folds] * (folds - 1))
        splits[np.flatnonzero(free)[parts == fold]] = missing.pop(0)
        free &= splits == "train"
    shares = {name: (fractions[name] * np.bincount(labels[pool])).round().sum() for name in missing}
    counts = [max(share - np.sum(splits == name), 0) for name, share in shares.items()]
    splits[free] = np.array([*missing, "train"])[deal(labels[free], groups[free], counts)]
    for name in "train", *missing:
        _cover_classes(splits, labels, groups, name, free)
    return splits


def groups_by_class(labels: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each example, how many groups its class has among `rows`."""
    pairs = np.unique(np.stack([labels[rows], groups[rows]]), axis=1)
    return np.bincount(pairs[0], minlength=labels.max() + 1)[labels]


def deal(labels: np.ndarray, groups: np.ndarray, counts: Sequence[float]) -> np.ndarray:
    """Each example's part. The parts have about `counts` examples, and one more has the rest."""
    parts, totals = np.full(len(labels), -1), np.bincount(labels)
    wanted = np.maximum([*counts, len(labels) - sum(counts)], 1e-9)
    held = np.zeros((len(wanted), len(totals)))
    order = shuffled(len(labels))
    members: dict[int, list[int]] = {}
    for row in order[np.bincount(groups)[groups[order]] > 1]:
        members.setdefault(groups[row], []).append(row)

    # Groups go, largest first, to where they add least to the squared error of the classes' shares.
    for group in sorted(members.values(), key=len, reverse=True):
        classes, added = np.unique(labels[group], return_counts=True)
        error = (added * (2 * held[:, classes] + added) / totals[classes] ** 2).sum(axis=1)
        cost = (error / wanted).astype(np.float32)  # so that equal folds tie, and the emptiest wins
        parts[group] = part = np.lexsort([held.sum(axis=1) / wanted, cost])[0]
        held[part, classes] += added

    # Single examples fill each part up, as seats go to parties by Sainte-Laguë's method.
    for part, end in enumerate(np.cumsum(counts).round().astype(int)):
        rows = order[parts[order] < 0]
        share = (held[part, labels[rows]] + ranks(labels[rows]) + 0.5) / totals[labels[rows]]
        lacking = end - round(sum(counts[:part])) - int(held[part].sum())
        parts[rows[share.argsort(kind="stable")[: max(lacking, 0)]]] = part
    return np.where(parts < 0, len(counts), parts)


def shuffled(count: int) -> np.ndarray:
    """NumPy promises never to change RandomState's stream, so neither will the splits."""
    return np.random.RandomState(0).permutation(count)


def numbered(names: np.ndarray) -> np.ndarray:
    return np.unique(names, return_inverse=True)[1]


def ranks(labels: np.ndarray) -> np.ndarray:
    """How many of its class come before each example."""
    order = labels.argsort(kind="stable")
    ranked = np.empty(len(labels), dtype=int)
    ranked[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return ranked


def _cover_classes(
    splits: np.ndarray, labels: np.ndarray, groups: np.ndarray, name: str, free: np.ndarray
) -> None:
    """Give a split a group of each class that it lacks, from one that can spare it."""
    sizes = np.bincount(groups)
    for label in np.setdiff1d(labels[free], labels[splits == name]):
        if label in labels[splits == name]:  # it came along with another class's group
            continue
        for group in sorted(set(groups[free & (labels == label)]), key=lambda g: (sizes[g], g)):
            rows = free & (groups == group)
            left = labels[(splits == splits[rows][0]) & ~rows]
            if name == "train" or np.isin(labels[rows], left).all():
                splits[rows] = name
                break
