"""Each picture's group, such as its patient, from a CSV file's column or from the file's name."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from lightning.pytorch.utilities import rank_zero_only

from capsnet.data.user.cells import MISSING, plain
from capsnet.data.user.examples import Examples, listed, split_named, warn
from capsnet.data.user.label_file import LabelFile
from capsnet.data.user.picture_index import PictureIndex
from capsnet.errors import InputError

say = rank_zero_only(logging.getLogger(__name__).info)

EXAMPLE = """For p07_left.jpg, 'data.groups="^([^_]+)_"' takes what is before the first _."""


def with_groups(
    found: Mapping[str, Examples], key: str, root: Path, files: Sequence[Path]
) -> dict[str, Examples]:
    """`key` is a column of one of the CSV `files`, or else a regular expression."""
    paths = [path for part in found.values() for path in part.images]
    groups, others = _from_column(key, root, files)
    if not groups and re.fullmatch(r"[\w -]*", key):  # as a pattern it would give a single group
        raise InputError(
            f"data.groups={key} is no column of a CSV file that names the pictures. {others}"
            f"Give a column's name, or a pattern. {EXAMPLE}"
        )
    groups = groups or _from_names(key, root, paths)
    if lacking := [path.relative_to(root) for path in paths if path not in groups]:
        raise InputError(f"No row gives the {key} of {listed(lacking)}. Add those rows.")
    names = {split: [groups[path] for path in part.images] for split, part in found.items()}
    for one, other in combinations(names, 2):
        if shared := sorted(set(names[one]) & set(names[other])):
            raise InputError(
                f"These groups are in both the {one} and the {other} split: {listed(shared)}. "
                "Move each to one split, or pool the splits and let data.groups divide them."
            )
    distinct = sorted({groups[path] for path in paths})
    say(f"Groups: {len(distinct):,} ({listed(distinct)})")
    if len(distinct) == len(paths):
        warn("Every picture is a group of its own, so data.groups keeps none together. Check it.")
    return {split: replace(part, groups=np.array(names[split])) for split, part in found.items()}


def _from_column(key: str, root: Path, files: Sequence[Path]) -> tuple[dict[Path, str], str]:
    """The groups, and what is to be said of the files that lack the column."""
    groups: dict[Path, str] = {}
    if not files:
        return groups, ""
    others, index = "", PictureIndex(root)
    for file in files:
        try:
            table = LabelFile.read(file, index)
        except InputError as error:  # it may be about anything
            others += f"{error} "
            continue
        if table is None or (column := table.named(key)) is None:
            others += f"{file} has {listed(table.names, 12)}. " if table else ""
            continue
        splits = table.split_column()
        for line, row in table.rows.items():
            split = table.split if splits is None else split_named(row[splits])
            pictures, group = index.find(row[table.picture], split), _group_name(row[column])
            if pictures and (not group or MISSING.fullmatch(row[column])):
                raise InputError(f"Line {line} of {file} has no {table.names[column]}. Fill it in.")
            for picture in pictures:
                if groups.setdefault(picture, group) != group:
                    raise InputError(
                        f"Line {line} of {file} puts {picture} in the group {group}, and another "
                        f"row in {groups[picture]}. Give each picture's whole path, in one row."
                    )
    return groups, others


def _from_names(pattern: str, root: Path, paths: Sequence[Path]) -> dict[Path, str]:
    """What the pattern's brackets match in each file's name, or in its path if it has a slash."""
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"data.groups={pattern} is no pattern ({error}). {EXAMPLE}") from error
    # A slash that only a class such as [^/] holds does not ask for the path.
    by_path = "/" in re.sub(r"\[[^]]*]", "", pattern)
    groups, unmatched = {}, []
    for path in paths:
        name = path.relative_to(root).as_posix() if by_path else path.name
        if match := compiled.search(name):
            parts = match.groups() or [match.group()]
            groups[path] = "/".join(_group_name(each) for each in parts if each)
        else:
            unmatched.append(name)
    if unmatched:
        raise InputError(f"data.groups={pattern} does not match {listed(unmatched)}. {EXAMPLE}")
    return groups


def _group_name(text: str) -> str:
    """P7 and p7 are one patient, and so are 007, 7 and 7.0."""
    name = plain(text).casefold()
    return (name.lstrip("0") or "0") if name.isdecimal() else name
