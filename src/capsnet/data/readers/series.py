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
from capsnet.data.readers.listed_pictures import label_files_in
from capsnet.data.readers.names import by_split, split_named, visible_in, words
from capsnet.data.readers.npz import IMAGES, LABELS, role_of, split_arrays
from capsnet.data.readers.number_table import LABEL, METADATA, TIME
from capsnet.data.readers.record import Record, channels_first
from capsnet.data.readers.series_table import SeriesTable
from capsnet.data.readers.sound import read_sound
from capsnet.data.readers.ts import read_ts
from capsnet.errors import InputError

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
        if not self.sample_rate and (len(files) == 1 or (is_flat and named == files)):
            records = list(self._cases(root, files))
        elif is_flat and not named and all(map(is_table, files)) and self._has_labels(files[0]):
            records = [  # a table for each subject
                replace(record, group=record.group or path.name)
                for path in files
                for record in SeriesTable(path, self.keys.encoding).records(self.keys, "train")
            ]
        else:
            return list(self._files(root, notes)), True
        if not records:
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
                many = {k: v for k, v in named.items() if self._is_many(v.shape, length)}
                if many or not arrays:
                    where = "" if suffix == ".npy" else ":{}"
                    return [
                        Record(f"{path.name}{where.format(name)}[{n}]", self._oriented(each, path))
                        for name, values in many.items()
                        for n, each in enumerate(values)
                    ]
            return [self.recording(path, path.name)]

    def recording(self, path: Path, source: str) -> Record:
        """A file that holds one. Of several arrays, the largest are its channels."""
        with reading(path):
            if self.sample_rate:
                return Record(source, read_sound(path, self.sample_rate), is_case=False)
            if is_table(path):
                columns, names = (table := SeriesTable(path, self.keys.encoding)).channels()
                values = table.numbers[:, columns]
                values = values.T if names else self._oriented(values, path)
                group = table.groups(replace(self.keys, groups=None).group_among(table.names, path))
                return Record(source, values, group=group[0], is_case=False, names=names)
            arrays = {k: v for k, v in arrays_in([path]).items() if is_numeric(v)}
        if len(arrays) > 1:
            arrays = {k: v for k, v in arrays.items() if not METADATA.fullmatch(k.lower())}
        if not (size := max((each.size for each in arrays.values()), default=0)):
            raise InputError(f"{path} holds no array of measurements. Save it again.")
        largest = [each for _, each in sorted(arrays.items()) if each.size == size]
        values = self._oriented(np.stack(largest) if largest[1:] else largest[0], path)
        return Record(source, values, is_case=False)

    def _oriented(self, values: np.ndarray, path: Path) -> np.ndarray:
        is_square = values.ndim == 2 and len(values) == len(values.T) > 1
        if is_square and values.dtype == np.uint8 and self.axes == 1 and not self.channels:
            raise InputError(
                f"{path} seems to hold pictures. Use data=table, or set data.channels."
            )
        return channels_first(values, self.axes, self.channels, f"An example in {path}")

    def _is_many(self, shape: Sequence[int], length: int) -> bool:
        """Whether an array's first axis counts examples, and not channels or samples."""
        if len(shape) == self.axes + 1 and self.channels == 1:
            return 4 * shape[1] >= length and shape[-1] > 1
        return len(shape) == self.axes + 2

    def _has_labels(self, path: Path) -> bool:
        return bool(self.keys.column or SeriesTable(path, self.keys.encoding).matching(LABEL))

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
        nearby = label_files_in(root) if self.sample_rate else filter(is_table, visible_in(root))
        tables = [each for each in nearby if each not in notes]
        about = [f for f in tables if split_named(f.stem) or _is_label(f.stem) or "meta" in f.stem]
        kind = replace(self.kind, apart={*notes, *self.keys.files, *tables})
        if not any(kind.within(root)):  # so the tables are the recordings
            kind, tables = replace(kind, apart={*notes, *self.keys.files, *about}), about
        rows = list_files(root, kind, self.keys, tables)
        for row, source in enumerate(rows.source):
            record, group = self.recording(root / source, source), rows.group[row]
            group = record.group if group == source else group  # a table beside it comes first
            yield replace(record, label=rows.label[row], group=group, split=rows.split[row])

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
                    yield from SeriesTable(path, self.keys.encoding).records(self.keys, split)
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
