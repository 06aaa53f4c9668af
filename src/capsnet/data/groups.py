"""What has to stay in one split: copies, a patient's folder, or what `data.groups` names."""

import re
from collections import Counter, defaultdict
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
AUGMENTED = re.compile(r"^aug(?:mented)?(?:[_-]|$)|[_-]aug(?:mented)?$", re.IGNORECASE)

Keys = Sequence[Hashable]  # one for each row. Those of one key belong together, unless it is None


def merge(
    manifest: Manifest, reasons: Mapping[str, Keys], noun: str = "images"
) -> tuple[np.ndarray, list[str]]:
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
            said.append(f"{count:,} {noun} in {len(joined):,} {reason}, such as {example}")
    names: dict[int, str] = {}
    for row, name in [*named, *enumerate(manifest.source)]:
        names.setdefault(groups[row], name)
    return np.array([names[groups[row]] for row in range(len(manifest))], dtype=object), said


def by_subfolder(manifest: Manifest) -> Keys:
    """The folder below each picture's class, from the level at which that class has several."""
    below: dict[str, dict[int, list[str]]] = defaultdict(dict)
    labels, housed = set(manifest.label), set()
    for row, (source, label) in enumerate(zip(manifest.source, manifest.label, strict=True)):
        if label in (inner := source.split("/")[:-1]):
            housed.add(label)
            inner = inner[inner.index(label) + 1 :]
        else:  # a table gave the label
            inner = [each for each in inner if each not in labels]
        below[label][row] = [each.casefold() for each in inner if not is_split(each)]
    keys: list[str | None] = [None] * len(manifest)
    classes = Counter(name for paths in below.values() for name in set().union(*paths.values()))
    for label, paths in below.items():
        least = 2 if label in housed else 3  # two halves, part_1 and part_2, are no patients
        levels = [each for each in zip_longest(*paths.values()) if len({*each} - {None}) >= least]
        # In cat/40X/patient1, all classes have the upper folders, and the patient recurs in them.
        if len(levels) > 1 and len({*zip(*levels[:2], strict=True)}) > len({*levels[1]}):
            upper, lower = (max(classes[name] for name in level) for level in levels[:2])
            levels = levels[1:] if upper > 1 and lower == 1 else levels
        for row, name in zip(paths, levels[0] if levels else (), strict=False):
            keys[row] = name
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
    present, nameless = set(names), {}
    for label, family in families.items():
        gaps = np.concatenate([np.diff(sorted(n for n, _ in each)) for each in family.values()])
        numbers = [number for each in family.values() for number, _ in each]
        is_counted = max(numbers) < 1000 or np.sum(gaps <= 1) > len(gaps) / 2  # and not drawn
        if is_counted or min(int(index) for _, index in family) >= 1000:  # a year, say
            continue
        for (prefix, index), members in family.items():
            stem = AUGMENTED.sub("", prefix)
            originals = [(label, name) for name in (prefix, stem, PurePosixPath(stem).stem)]
            key = next((each for each in originals if each in present), (label, prefix, index))
            for _, row in members:
                keys[row] = key
            if not stem:
                nameless[label] = manifest.source[row]
    copied = set(keys)
    keys = [key or (n if n in copied else None) for key, n in zip(keys, names, strict=True)]
    for found, label, source in zip(keys, manifest.label, manifest.source, strict=True):
        if found is None and label in nameless and "test" not in manifest.split:
            raise InputError(
                f"{nameless[label]} looks like an augmented copy, and does not name its original, "
                f"which could be {source}. Remove the copies, as training makes its own. Or set "
                "data.groups to a column, to a pattern, or to copies."
            )
    return keys


def groups_by_key(key: str, sources: list[str], column: Mapping[str, str], why: str) -> list[str]:
    """Those of the `column` named `key`. If there is none, as `why` explains, it is a pattern."""
    if column and (lacking := [source for source in sources if source not in column]):
        raise InputError(f"No row gives the {key} of {listed(lacking)}. Add those rows.")
    if not column and re.fullmatch(r"[\w -]*", key):  # as a pattern it would give one group
        raise InputError(
            f"data.groups={key} is no column of a CSV file that names the pictures. {why}"
            f"Give a column's name, or a pattern. {EXAMPLE}"
        )
    return [column[source] for source in sources] if column else _by_pattern(key, sources)


def _by_pattern(pattern: str, sources: Sequence[str]) -> list[str]:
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
