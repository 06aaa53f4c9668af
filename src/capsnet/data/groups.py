"""What has to stay in one split: copies, a patient's folder, or what `data.groups` names."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import zip_longest
from pathlib import PurePosixPath

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from capsnet.data.manifest import UNUSED, Manifest
from capsnet.data.readers.cells import group_name
from capsnet.data.readers.names import is_split
from capsnet.errors import InputError, listed

EXAMPLE = """For p07_left.jpg, 'data.groups="^([^_]+)_"' takes what is before the first _."""
ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]{20,}", re.IGNORECASE)
# A prefix, the image's index and a random number. A camera's date is longer, and a counter padded.
KERAS = re.compile(r"(.*)_(0|[1-9]\d{0,4})_(0|[1-9]\d{0,6})")
AUGMENTED = re.compile(r"^aug(?:mented)?[_-]", re.IGNORECASE)

Keys = Sequence[Hashable]  # one for each row. Those of one key belong together, unless it is None


def merge(manifest: Manifest, reasons: Mapping[str, Keys]) -> tuple[np.ndarray, list[str]]:
    """Each row's group, which all `reasons` join, and what each of them joined.

    A group is named by its key, if that is a name, and otherwise by its first row.
    """
    groups, said, named = DisjointSet(range(len(manifest))), [], []
    used = np.flatnonzero(manifest.split != UNUSED).tolist()
    for reason, keys in reasons.items():
        members = defaultdict(list)
        # What was left out still counts as a copy, but ties no folder to its original's.
        for row in used if any(isinstance(key, str) for key in keys) else range(len(keys)):
            members[keys[row]].append(row)
        members.pop(None, None)
        named += [(rows[0], key) for key, rows in members.items() if isinstance(key, str)]
        sets = [rows for rows in members.values() if len(rows) > 1]
        if joined := [rows for rows in sets if sum(groups.merge(rows[0], row) for row in rows)]:
            count, example = sum(map(len, joined)), " and ".join(manifest.source[joined[0][:2]])
            said.append(f"{count:,} images in {len(joined):,} {reason}, such as {example}")
    names: dict[int, str] = {}
    for row, name in [*named, *enumerate(manifest.source)]:
        names.setdefault(groups[row], name)
    return np.array([names[groups[row]] for row in range(len(manifest))], dtype=object), said


def by_subfolder(manifest: Manifest) -> Keys:
    """The folder below each picture's class, from the level at which that class has several."""
    below: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for row, (source, label) in enumerate(zip(manifest.source, manifest.label, strict=True)):
        if label in (folders := source.split("/")[:-1]):
            inner = folders[folders.index(label) + 1 :]
            if names := [each.casefold() for each in inner if not is_split(each)]:
                below[label][row] = names
    keys: list[str | None] = [None] * len(manifest)
    for paths in below.values():
        for level in zip_longest(*paths.values()):
            if len(set(level) - {None}) > 1:
                for row, name in zip(paths, level, strict=True):
                    keys[row] = name
                break
    patients = set(keys)  # one of whom may be all that another class has
    for row, names in (each for paths in below.values() for each in paths.items()):
        keys[row] = keys[row] or next((name for name in names if name in patients), None)
    return keys


def by_augmented_name(manifest: Manifest) -> Keys:
    """The class and the original that a name from Keras or Roboflow stands for."""
    stems = [PurePosixPath(source).stem for source in manifest.source]
    names = list(zip(manifest.label, stems, strict=True))
    keys: list[Hashable] = [None] * len(stems)
    families: dict[str, dict[tuple, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for row, (label, stem) in enumerate(names):
        if match := ROBOFLOW.fullmatch(stem):
            keys[row] = label, match[1]
        elif match := KERAS.fullmatch(stem):
            families[label][match[1], match[2]].append((int(match[3]), row))
    present = set(names)
    for label, family in families.items():
        gaps = np.concatenate([np.diff(sorted(n for n, _ in each)) for each in family.values()])
        numbers = [number for each in family.values() for number, _ in each]
        if max(numbers) < 1000 or np.sum(gaps <= 1) > len(gaps) / 2:  # counted, and not drawn
            continue
        for (prefix, index), members in family.items():
            stem = AUGMENTED.sub("", prefix)
            originals = [(label, name) for name in (prefix, stem, PurePosixPath(stem).stem)]
            key = next((each for each in originals if each in present), (label, prefix, index))
            for _, row in members:
                keys[row] = key
    copied = set(keys)
    return [
        key or (name if name in copied else None) for key, name in zip(keys, names, strict=True)
    ]


def by_pattern(pattern: str, sources: Sequence[str]) -> list[str]:
    """What the pattern's brackets match in each file's name, or in its path if it has a slash."""
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"data.groups={pattern} is no pattern ({error}). {EXAMPLE}") from error
    # A slash that only a class such as [^/] holds does not ask for the path.
    by_path = "/" in re.sub(r"\[[^]]*]", "", pattern)
    groups, unmatched = [], []
    for source in sources:
        name = source if by_path else source.rpartition("/")[2]
        if match := compiled.search(name):
            parts = match.groups() or [match.group()]
            groups.append("/".join(group_name(each) for each in parts if each))
        else:
            unmatched.append(name)
    if unmatched:
        raise InputError(f"data.groups={pattern} does not match {listed(unmatched)}. {EXAMPLE}")
    return groups
