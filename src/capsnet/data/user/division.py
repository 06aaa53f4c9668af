"""How a user's data gets its splits: the keys, what is left out, and what is refused."""

from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from capsnet.core.messages import warn
from capsnet.data.groups import Keys, by_augmented_name, by_subfolder, merge
from capsnet.data.manifest import SPLITS, UNUSED, Manifest
from capsnet.data.splits import Seen, among, compromised
from capsnet.data.splitter import divide, groups_by_class, numbered
from capsnet.data.user.examples import LazyImages
from capsnet.errors import InputError, listed, require_between, require_counts
from capsnet.tasks.task import Task

SWITCH = {"true": None, "false": False, "none": False, "off": False}  # values of data.groups


@dataclass
class SplitSettings:
    val_fraction: float = 0.1
    test_fraction: float = 0.15
    groups: str | bool | None = None
    folds: int | None = None
    fold: int = 0

    def __post_init__(self) -> None:
        require_between(0.001, 0.45, val_fraction=self.val_fraction)
        require_between(0.001, 0.45, test_fraction=self.test_fraction)
        if isinstance(self.groups, list | tuple):
            raise InputError(f"data.groups is one column or pattern, not the list {self.groups}.")
        if self.groups is not None:
            self.groups = SWITCH.get(str(self.groups).lower(), str(self.groups))
        require_counts(0, fold=self.fold)
        if self.folds is not None:
            require_counts(2, folds=self.folds)
        elif self.fold:
            raise InputError("data.fold needs the number of folds, as in data.folds=5.")
        if self.folds and self.fold >= self.folds:
            raise InputError(f"data.fold runs from 0 to {self.folds - 1}, not {self.fold}.")

    @property
    def key(self) -> str | None:
        """The column or the pattern that names the groups, if one does."""
        return self.groups if isinstance(self.groups, str) and self.groups != "copies" else None

    def reasons(self, examples: LazyImages) -> tuple[dict[str, Keys], dict[str, Keys]]:
        """Those for which rows are copies, and all for which they belong together."""
        if self.groups is False:
            return {}, {}
        rows = examples.rows
        copies: dict[str, Keys] = {"sets of copies": examples.originals()}
        if self.groups is None:
            copies["sets of augmented copies"] = by_augmented_name(rows)
            given = {"groups": rows.group.tolist()} if len(set(rows.group)) < len(rows) else {}
            return copies, copies | {"subfolders": by_subfolder(rows)} | given
        return copies, copies | ({f"groups by {self.key}": rows.group.tolist()} if self.key else {})

    def apply(
        self, examples: LazyImages, task: Task, inherited: Seen, notes: list[str], noun: str
    ) -> Manifest:
        """The rows with their groups and splits. What was done is added to `notes`."""
        found = rows = examples.rows
        self._require_usable(found)
        # Copies first, so that one does not take its whole folder with it.
        for reasons in self.reasons(examples):
            groups, said = merge(rows, reasons, noun)
            rows = _without_leaks(replace(rows, group=groups))
        notes += [f"Grouped: {'; '.join(said)}"] if said else []
        if left := rows.of(UNUSED).source.tolist():
            notes.append(f"Left out, since a held-out example is in their group: {listed(left, 3)}")

        groups, hashes = numbered(rows.group), examples.hashes()
        fixed = {name: among(hashes, inherited, name).numpy() for name in ("train", "val")}
        for name in "val", "test":
            met = np.isin(groups, groups[compromised(hashes, inherited, name).numpy()])
            rows.split[met & (rows.split == name)] = UNUSED
        if met.any():
            notes.append(f"Kept out of the test: {met.sum():,} images that init_from's model saw")
        fractions = {"test": self.test_fraction, "val": self.val_fraction}
        # To the splitter, an example of several labels is a group with a row for each.
        pairs, whose = rows.by_class(task.classes_in)
        settings = fractions, self.folds, self.fold, {k: v[whose] for k, v in fixed.items()}
        divided = replace(rows, split=rows.split.copy())
        divided.split[whose] = divide(pairs.split, numbered(pairs.label), groups[whose], *settings)
        before, grouped, after = (
            each.by_class(task.classes_in)[0] for each in (found, rows, divided)
        )
        things = "groups" if self.key or len(set(rows.group)) < len(rows) else noun
        self._require_classes(before, grouped, after, things, inherits=bool(met.any()))
        return divided

    def _require_usable(self, found: Manifest) -> None:
        is_set = self.test_fraction != SplitSettings.test_fraction
        if is_set and self.folds and "test" not in found.split:
            raise InputError("The fold is the test split, so data.test_fraction has no use here.")
        is_grouped = self.groups is None or self.key
        for one, other in combinations(dict.fromkeys(found.split) if is_grouped else (), 2):
            if shared := sorted(set(found.of(one).group) & set(found.of(other).group)):
                raise InputError(
                    f"These groups are in both the {one} and the {other} split: {listed(shared)}. "
                    "Move each to one split, or pool the splits and let data.groups divide them."
                    + ("" if self.key else " To let them leak, set data.groups=copies.")
                )
        if self.key and len(set(found.group)) == len(found):
            warn("Every image is a group of its own, so data.groups keeps none together. Check it.")

    def _require_classes(
        self, found: Manifest, grouped: Manifest, divided: Manifest, things: str, inherits: bool
    ) -> None:
        made, classes = (
            [s for s in ("test", "val") if s not in grouped.split],
            set(found.label) - {""},
        )
        lacking = {name: classes - set(divided.of(name).label) for name in [*made, "train"]}
        before, after = (
            groups_by_class(numbered(each.label), numbered(each.group), each.split == "train")
            for each in (found, grouped)
        )
        blamed = set(found.label[(after < before) & ((before > len(made)) | (after == 0))])
        # One fold may well lack a class that the others have.
        if names := sorted(blamed & set().union(*[*lacking.values()][bool(self.folds) :])):
            rows = found.label == names[0]
            raise InputError(
                f"Grouping leaves too little of {listed(names)} to fill the splits. Copies, a "
                f"class's subfolders and Keras's and Roboflow's names leave {after[rows][0]} "
                f"groups of {names[0]} to divide, such as {grouped.group[rows][0]}. Name the real "
                "groups with data.groups=COLUMN or a pattern. Or set data.groups=copies to ignore "
                "names and subfolders, or data.groups=false to group nothing."
            )
        if lacking["train"] or classes in lacking.values():
            raise InputError(
                f"There are too few {things} ({len(set(grouped.group)):,}) to train on every class "
                f"and hold some out. Give each class at least {max(len(made) + 1, self.folds or 0)}"
                + (" that init_from's model has not seen." if inherits else ".")
            )
        if scarce := sorted(set().union(*lacking.values())):
            warn(
                f"These classes have too few {things} to be in every split: {listed(scarce)}. "
                "They are trained on, and no figure covers those that its split lacks."
            )


def class_names(rows: Manifest, task: Task, path: Path) -> list[str]:
    """The training classes: numbers in order of value, then the rest in order of their text."""
    rows = rows.by_class(task.classes_in)[0]
    if len(names := set(rows.of("train").label) - {""}) < 2:
        held = f"one class, {listed(names)}," if names else "nothing"
        raise InputError(f"{path} holds {held} to train on. Training needs two classes.")
    if unknown := sorted(set(rows.of(*SPLITS).label) - names - {""}):
        raise InputError(
            f"The held-out splits of {path} have classes with no training images: "
            f"{listed(unknown)}. Spell them as the training split does, or remove them."
        )
    return sorted(names, key=lambda name: (int(name) if name.isdecimal() else np.inf, name))


def _without_leaks(rows: Manifest) -> Manifest:
    """A group that the user's own splits share stays on the held-out side."""
    splits, groups = rows.split.copy(), numbered(rows.group)
    for name, earlier in ("test", ["train", "val"]), ("val", ["train"]):
        splits[np.isin(splits, earlier) & np.isin(groups, groups[splits == name])] = UNUSED
    return replace(rows, split=splits)
