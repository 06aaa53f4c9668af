"""Series, sound and arrays: which layout a path has, and the records that its files hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from capsnet.core.table import is_table
from capsnet.data.groups import groups_by_key
from capsnet.data.readers.array_files import arrays_in, is_numeric, reading
from capsnet.data.readers.beats import read_beats
from capsnet.data.readers.cells import LABEL_NAMES, SUBJECTS, LabelKeys, classes_in
from capsnet.data.readers.kinds import ARRAYS, SERIES, SOUNDS, FileKind, preset_for
from capsnet.data.readers.labelled_files import list_files
from capsnet.data.readers.names import by_split, split_named, visible_in, words
from capsnet.data.readers.npz import IMAGES, LABELS, role_of, split_arrays
from capsnet.data.readers.record import Record, channels_first
from capsnet.data.readers.series_table import TIME, SeriesTable, read_ts
from capsnet.data.readers.sound import read_sound
from capsnet.errors import InputError, listed

NOTES = {"readme", "license", "licence", "notes", "description"}  # in the names of text files


@dataclass(frozen=True)
class SeriesReader:
    axes: int = 1
    channels: int | None = None
    sample_rate: int | None = None  # given for sound
    keys: LabelKeys = field(default_factory=LabelKeys)

    @property
    def kind(self) -> FileKind:
        return SOUNDS if self.sample_rate else SERIES if self.axes == 1 else ARRAYS

    def labelled(self, root: Path) -> tuple[list[Record], bool]:
        """Every record of a data set, and whether each was a file."""
        files = [*self.kind.within(root)] if root.is_dir() else [*filter(self.kind.has, [root])]
        is_archive = any(each.suffix.lower() == ".ts" for each in files)  # which has texts beside
        texts = [each for each in files if each.suffix.lower() == ".txt"]
        notes = [each for each in texts if is_archive or NOTES & {*words(each.stem)}]
        if not (files := [each for each in files if each not in notes]):
            raise InputError(f"There are no {self.kind.noun} at {root}. {preset_for(root)}")
        if headers := [each for each in files if each.suffix.lower() == ".hea"]:
            return list(self._beats(root if root.is_dir() else root.parent, headers)), False
        is_flat = all(each.parent == root for each in files) and not self.keys.files
        named = [f for f in files if split_named(f.stem) or _has_role(f.stem)]
        if self.sample_rate or not (len(files) == 1 or (is_flat and named == files)):
            return list(self._files(root, notes)), True
        if not (records := list(self._cases(root, files))):
            raise InputError(f"Cannot tell which file of {root} to read. Point data.path at one.")
        places = [f"{each.source} in {root}" for each in records]
        labels = classes_in([each.label for each in records], places.__getitem__, self.keys)
        return [replace(r, label=label) for r, label in zip(records, labels, strict=True)], False

    def unlabelled(self, path: Path, length: int, by_file: bool) -> list[Record]:
        """What a file to predict holds, for a model whose examples have that length."""
        with reading(path):
            if (suffix := path.suffix.lower()) == ".hea":
                return list(read_beats(path, path.name, "test"))
            if suffix == ".ts":
                return list(read_ts(path, "test"))
            if is_table(path) and not self.sample_rate:
                table = SeriesTable(path, self.keys.encoding)
                if not by_file and (table.width > (self.channels or 1) or table.matching(TIME)):
                    return list(table.records(self.keys, "test", length))
            elif not self.sample_rate:
                arrays = {k: v for k, v in arrays_in([path]).items() if not _is_label(k)}
                named = {k: v for k, v in arrays.items() if role_of(k) in IMAGES} or arrays
                many = {k: v for k, v in named.items() if self._is_many(v.shape, by_file)}
                if many or not arrays:
                    where = "" if suffix == ".npy" else ":{}"
                    return [
                        Record(f"{path.name}{where.format(name)}[{n}]", self._oriented(each, path))
                        for name, values in many.items()
                        for n, each in enumerate(values)
                    ]
            return [Record(path.name, self.recording(path), is_case=False)]

    def recording(self, path: Path) -> np.ndarray:
        """A file that holds one: [C,*axes]. Of several arrays, the largest are its channels."""
        with reading(path):
            if self.sample_rate:
                return read_sound(path, self.sample_rate)
            if is_table(path):
                return self._oriented(SeriesTable(path, self.keys.encoding).recording(), path)
            arrays = {k: v for k, v in arrays_in([path]).items() if not TIME.fullmatch(k.lower())}
        if not (size := max((v.size for v in arrays.values() if is_numeric(v)), default=0)):
            raise InputError(
                f"{path} holds no array of numbers, but {listed(arrays) or 'nothing'}."
            )
        largest = [v for _, v in sorted(arrays.items()) if v.size == size and is_numeric(v)]
        return self._oriented(np.stack(largest) if largest[1:] else largest[0], path)

    def _oriented(self, values: np.ndarray, path: Path) -> np.ndarray:
        return channels_first(values, self.axes, self.channels, f"An example in {path}")

    def _is_many(self, shape: Sequence[int], by_file: bool) -> bool:
        """Whether an array's first axis counts examples, and not channels or samples."""
        if len(shape) == self.axes + 1 and self.channels == 1:
            return shape[-1] > 1 and not (by_file and shape[0] == 1)
        return len(shape) == self.axes + 2

    def _beats(self, root: Path, headers: list[Path]) -> Iterator[Record]:
        sources, key = [each.relative_to(root).as_posix() for each in headers], self.keys.groups
        groups = groups_by_key(key, sources, {}, "") if key else [each.stem for each in headers]
        for header, source, group in zip(headers, sources, groups, strict=True):
            split = next(filter(None, map(split_named, source.split("/")[:-1])), "train")
            with reading(header):
                yield from (replace(x, group=group) for x in read_beats(header, source, split))

    def _files(self, root: Path, notes: list[Path]) -> Iterator[Record]:
        if not root.is_dir():
            raise InputError(f"{root} is one file. Give each class a folder, below data.path.")
        tables = [f for f in visible_in(root) if is_table(f) and f not in notes]
        about = [f for f in tables if split_named(f.stem) or _is_label(f.stem) or "meta" in f.stem]
        kind = replace(self.kind, apart={*notes, *self.keys.files, *tables})
        if not any(kind.within(root)):  # so the tables are the recordings
            kind, tables = replace(kind, apart={*notes, *self.keys.files, *about}), about
        rows = list_files(root, kind, self.keys, tables)
        for source, *fields in zip(rows.source, rows.label, rows.group, rows.split, strict=True):
            yield Record(source, self.recording(root / source), *fields, is_case=False)  # type: ignore[misc]

    def _cases(self, root: Path, files: list[Path]) -> Iterator[Record]:
        """From files of many examples each: one, or one for each split."""
        suffix = min((each.suffix.lower() for each in files), key=list(self.kind.suffixes).index)
        if suffix == ".npy":  # its labels are in another file
            beside = filter(ARRAYS.has, visible_in(files[0].parent))
            files = [each for each in beside if each == files[0] or _has_role(each.stem)]
        files = [each for each in files if each.suffix.lower() == suffix]
        if suffix == ".npy":
            yield from self._named(root, arrays_in(files), "", "train")
            return
        for split, path in (by_split(files) if files[1:] else {"train": files[0]}).items():
            with reading(path):
                if suffix == ".ts":
                    self.keys.group_among([], path)  # which refuses a column
                    yield from read_ts(path, split)
                elif is_table(path):
                    yield from SeriesTable(path, self.keys.encoding).records(self.keys, split, None)
                else:
                    yield from self._named(path, arrays_in([path]), f"{path.name}:", split)

    def _named(self, path: Path, arrays: dict, prefix: str, split: str) -> Iterator[Record]:
        subjects = (role for role in map(role_of, arrays) if SUBJECTS.fullmatch(role))
        groups = self.keys.groups or (next(subjects, None) if self.keys.subjects else None)
        for part in split_arrays(path, arrays, groups, labelled=True):
            rows = part.rows
            for row, values in enumerate(part.pixels):
                group = rows.group[row] if groups else None
                given = split if rows.split[row] == "train" else rows.split[row]
                values = self._oriented(values, path)
                yield Record(prefix + rows.source[row], values, rows.label[row], group, given)


def _is_label(name: str) -> bool:
    return role_of(name) in [*LABELS, *LABEL_NAMES] or bool(SUBJECTS.fullmatch(role_of(name)))


def _has_role(name: str) -> bool:
    """Whether a file is named as `X` or `y_train` is, and not as the recording `data7`."""
    return (role_of(name) in IMAGES or _is_label(name)) and not any(map(str.isdigit, name))
