"""What a table's cells say: numbers, and class names."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from capsnet.core.labels import JOIN
from capsnet.core.table import column_named
from capsnet.errors import InputError, listed

# As programs and people write it. In other letter cases some are names: na is a Japanese syllable.
MISSING = re.compile(
    r"NA|NaT|-?[iI]nf|\\N|\?+|[-–—.]+|#.*[!?]|(?i:-?nan|none|null|undefined|#?n/a|#na|<na>)"
)
# Likewise. Python would also take 1_10, the hexadecimal 30E1 and the Arabic ٣ for numbers.
NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]*)?([eE][+-][0-9]+)?")
LABEL_NAMES = ["label", "labels", "class", "target", "digit", "character", "category"]
LABEL_NAMES += ["finding labels", "findings", "tags", "y"]
SUBJECTS = re.compile(
    r"groups|(subject|patient|participant|speaker|user|record(ing)?)s?[ _-]?(ids?)?"
)
NO_LABEL = re.compile(r"|none|no[ _]findings?", re.IGNORECASE)  # among several labels
SPELLING = "another spelling of"


@dataclass(frozen=True)
class LabelKeys:
    """The keys of `data` that say where the labels and the groups are, and what they mean."""

    files: Sequence[Path] = ()
    column: str | None = None  # or several, as a|b
    encoding: str | None = None
    keep: Collection[str] = ()
    task: str | None = None
    groups: str | None = None  # a column or a pattern
    subjects: bool = False  # whether a column such as `subject` gives groups unasked

    def group_among(self, names: Sequence[str], path: Path) -> int | None:
        if self.groups is None:
            subjects = [column for column, name in enumerate(names) if SUBJECTS.fullmatch(name)]
            subjects.sort(key=lambda column: names[column].startswith("record"))  # a person's first
            return subjects[0] if subjects and self.subjects else None
        if (column := column_named(names, self.groups)) is None:
            raise InputError(f"data.groups={self.groups} is no column of {path}. Name one.")
        return column


def number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def plain(cell: str) -> str:
    """8.0 and 8E+00 are 8, but 008 is a name."""
    cell = cell.strip()
    value = number(cell) if NUMBER.fullmatch(cell) else None
    if value is None or not value.is_integer() or cell.isdigit():
        return cell
    return str(int(value))


def group_name(text: str) -> str:
    """P7 and p7 are one patient, and so are 007, 7 and 7.0."""
    name = plain(text).casefold()
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def group_in(cell: str, place: str, column: str) -> str:
    if not cell.strip() or MISSING.fullmatch(cell.strip()):
        raise InputError(f"{place} has no {column}. Fill it in.")
    return group_name(cell)


def label_column(path: Path, names: list[str], others: list[int], wanted: str | None) -> int:
    """The column `wanted`, or else the one of `others` that is named as labels usually are."""
    if wanted is not None and wanted.lower() in names:
        return names.index(wanted.lower())
    if wanted in ("first", "last") and others:
        return others[0 if wanted == "first" else -1]
    if wanted is not None:
        raise InputError(f"{path} has no column {wanted!r}. Check data.label_column.")
    known = [column for column in others if names[column] in LABEL_NAMES]
    if len(best := [column for column in known if names[column] == "label"] or known) == 1:
        return best[0]
    raise InputError(
        f"Cannot tell which column of {path} is the label: it has "
        f"{listed(names[column] for column in others)}. Set data.label_column=NAME."
    )


def columns_named(names: Sequence[str], wanted: str | None) -> list[int]:
    """Those of `a|b`, if the table has them all."""
    columns = [column_named(names, name) for name in (wanted or "").split(JOIN)]
    return [column for column in columns if column is not None and None not in columns]


def is_mark(name: str, cells: Sequence[str]) -> bool:
    """Whether a column says if one class is present. `marked` refuses its blanks and its −1."""
    values = {number(cell) for cell in cells if cell and not MISSING.fullmatch(cell)}
    return bool(values) and values <= {-1, 0, 1} and name not in ("sex", "gender")


def marked(names: Sequence[str], cells: Sequence[str], place: str) -> str:
    """The label that a row's 0 and 1 for each class stand for. A bare separator is none."""
    for name, cell in zip(names, cells, strict=True):
        if number(cell) not in (0, 1):
            raise InputError(
                f"{place} has {cell!r} for {name}. Make it 0 or 1, or list the classes' columns, "
                "as in 'data.label_column=[a,b]'."
            )
    return JOIN.join(name for name, cell in zip(names, cells, strict=True) if number(cell)) or JOIN


def classes_in(labels: Sequence[str], place: Callable[[int], str], keys: LabelKeys) -> np.ndarray:
    """The class that each label names, or its classes, as `a|b`. With none, it is empty."""
    if keys.task == "multiclass" or not (separator := _separator({*labels}, bool(keys.task))):
        return _checked(labels, place, keys.keep)
    pairs = [
        (row, name)
        for row, label in enumerate(labels)
        for name in _parts(label, separator)
        if name in keys.keep or not NO_LABEL.fullmatch(name)
    ]
    names = _checked([name for _, name in pairs], lambda n: place(pairs[n][0]), keys.keep)
    sets: list[set[str]] = [set() for _ in labels]
    for (row, _), name in zip(pairs, names, strict=True):
        sets[row].add(name)
    return np.array([JOIN.join(sorted(each)) for each in sets], dtype=object)


def _parts(label: str, separator: str) -> list[str]:
    is_list = label.strip()[:1] + label.strip()[-1:] == "[]"  # as pandas writes one
    parts = label.strip()[1:-1].split(",") if is_list else label.split(separator)
    return [part.strip().strip("'\"" * is_list) for part in parts]


def _separator(labels: set[str], is_multilabel: bool) -> str | None:
    """What stands between several labels, if there are any such."""
    if any(JOIN in each for each in labels) or all(re.fullmatch(r"\[.*]", x) for x in labels):
        return JOIN
    # A few classes make many combinations.
    for mark in ";, " if is_multilabel else ";,":
        parts = {part for each in labels for part in _parts(each, mark)}
        are_sums = len(parts) < len(labels) and any(
            mark in x for x in labels
        )  # a few classes make many combinations
        if is_multilabel and any(mark in each for each in labels) and (are_sums or mark != " "):
            return mark
        if are_sums and parts & labels and not all(map(NUMBER.fullmatch, labels)):
            return mark
    return JOIN if is_multilabel else None


def _checked(labels: Sequence[str], place: Callable[[int], str], keep: Collection[str]) -> Any:
    """A label that looks like no class is refused, unless it is in `keep`."""
    names = [plain(label) for label in labels]
    if "" in names:
        raise InputError(
            f"{place(names.index(''))} has the label ''. Fill it in, or remove it. If an example "
            "may have no label, set data.task=multilabel."
        )
    if doubts := suspect_labels(Counter(names), keep):
        name, why = next(iter(doubts.items()))
        raise InputError(
            f"{place(names.index(name))} has the label {name!r}, which looks like {why}. Fix or "
            f"remove such rows. If it is a class, add {keep_key([*keep, *doubts])}."
        )
    return np.array(names, dtype=object)


def keep_key(names: Sequence[str]) -> str:
    """The override that makes classes of `names`, to be pasted into a shell."""
    return f"'data.keep_classes={json.dumps(names, ensure_ascii=False, separators=(',', ':'))}'"


def suspect_labels(counts: Counter[str], keep: Collection[str]) -> dict[str, str]:
    """The labels that may be no class, in order of appearance, and what else each looks like."""
    numbers = {name for name in counts if re.fullmatch("-?[0-9]+", name)}
    numbered = sum(counts[name] for name in numbers) > counts.total() / 2
    usual = {_folded(name): name for name, _ in reversed(counts.most_common())}
    doubts = {}
    for name, count in counts.items():
        if MISSING.fullmatch(name):
            doubts[name] = "a missing value"
        elif numbered and name not in numbers and count < 3:
            doubts[name] = "a mistake among numbers"
        elif (other := usual[_folded(name)]) != name:
            doubts[name] = f"{SPELLING} {other!r}"
    return {name: why for name, why in doubts.items() if name not in keep}


def _folded(name: str) -> str:
    """A name less its typing: Cat, ｃａｔ and "cat." are one. But a and A are two letters."""
    if len(name) == 1:
        return name
    return " ".join(normalize("NFKC", name).casefold().rstrip(".").split()) or name
