"""The manifest: a row for each example, which a run stores as `split.csv`."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

SPLITS = ("train", "val", "test")
UNUSED = "unused"  # in no split: a mask, or a training copy of a test image


def digest_of(content: Any) -> int:
    """A 64-bit hash of bytes, or of a contiguous array."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)


@dataclass(frozen=True)
class Manifest:
    """Each field is an array [N]. Indexing takes rows."""

    source: np.ndarray  # a file's path below the data's, or a table's row
    label: np.ndarray  # the name of its class. For multi-label a|b, or empty
    group: np.ndarray  # the name of what has to stay in one split
    split: np.ndarray  # from a reader, "train" is what may yet be divided
    digest: np.ndarray  # int64, of its content as it is stored

    @classmethod
    def of_columns(
        cls,
        source: Iterable[str],
        label: Any = "",
        group: Any = None,
        split: Any = "train",
        digest: Any = 0,
    ) -> "Manifest":
        """A column may be one value for all rows. By default each row is a group of its own."""
        names = np.array(list(source), dtype=object)
        texts = label, names if group is None else group, split
        label, group, split = (np.full(len(names), each, dtype=object) for each in texts)
        return cls(names, label, group, split, np.full(len(names), digest, dtype=np.int64))

    @classmethod
    def join(cls, parts: Sequence["Manifest"]) -> "Manifest":
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: np.ndarray | slice) -> "Manifest":
        return Manifest(*(column[rows] for column in vars(self).values()))

    def of(self, *splits: str) -> "Manifest":
        return self[np.isin(self.split, splits)]

    def by_class(self, classes_in: Callable[[str], list[str]]) -> tuple["Manifest", np.ndarray]:
        """A row for each class of each example, or one if it has none. And whose row each is."""
        names = [classes_in(label) or [""] for label in self.label]
        rows = np.repeat(np.arange(len(self)), np.array([*map(len, names)], dtype=int))
        return replace(self[rows], label=np.array([*chain(*names)], dtype=object)), rows

    def leaks(self, split: str) -> np.ndarray:
        """For each row of a held-out split, whether an earlier one has its group or its content."""
        earlier, rows = self.of(*SPLITS[: SPLITS.index(split)]), self.of(split)
        groups = set(earlier.group)
        shared = np.array([each in groups for each in rows.group], dtype=bool)
        return shared | np.isin(rows.digest, earlier.digest)
