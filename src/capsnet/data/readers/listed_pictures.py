"""Pictures that are labelled by tables beside them, as on Kaggle."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from capsnet.core.messages import warn
from capsnet.core.table import Table, column_named, is_table
from capsnet.data.manifest import Manifest
from capsnet.data.readers.cells import LABEL_NAMES, LabelKeys, classes_in, group_in
from capsnet.data.readers.kinds import FileKind, preset_for
from capsnet.data.readers.label_file import LabelFile
from capsnet.data.readers.names import split_named, visible_in, words
from capsnet.data.readers.picture_index import PictureIndex
from capsnet.errors import InputError, listed

LEADS_OUT = re.compile(r"^([A-Za-z]+:|~)?[/\\]|\.\.[/\\]")


class LabelRow(NamedTuple):
    source: str
    split: str
    label: str
    place: str


def label_files_in(root: Path) -> Iterator[Path]:
    """Tables that may hold labels, down to one folder below. Kaggle's submission and what
    capsnet-predict wrote hold made-up ones."""
    folders = [root, *filter(Path.is_dir, visible_in(root))]
    for path in (each for folder in folders for each in visible_in(folder) if is_table(each)):
        named = set(words(path.stem))
        is_note = path.suffix == ".txt" and not (split_named(path.stem) or named & {*LABEL_NAMES})
        if path.is_file() and not is_note and "submission" not in named:
            with path.open("rb") as file:
                if b"runner_up_score" not in file.readline():
                    yield path


class LabelFiles:
    """What tables say about the pictures of a folder. Each is parsed once."""

    def __init__(self, root: Path, kind: FileKind, keys: LabelKeys) -> None:
        self.root, self.kind, self.keys = root, kind, keys
        self.read = cache(lambda path: LabelFile.read(Table(path, keys.encoding), self.index))

    @cached_property
    def index(self) -> PictureIndex:
        return PictureIndex(self.root, self.kind)

    def labelled(self, paths: Sequence[Path]) -> Manifest:
        """The files that these tables give a label."""
        if not self.index.splits:
            fix = f"For pixels, use data=table. {preset_for(self.root)}"
            raise InputError(f"{self.root} holds no {self.kind.noun}. {fix}")
        main, *others = self._by_split(paths)
        columns = main.label_columns(self.keys.column, self.keys.groups)
        entries, names = [*self._entries(main, columns)], [main.names[c] for c in columns]
        for file in others:
            entries += self._entries(file, file.columns_like(names))
        labels = classes_in([e.label for e in entries], lambda n: entries[n].place, self.keys)
        once: dict[str, LabelRow] = {}
        for entry in (e._replace(label=label) for e, label in zip(entries, labels, strict=True)):
            if (first := once.setdefault(entry.source, entry))[:3] != entry[:3]:
                raise InputError(
                    f"{entry.place} has {entry.source} as {entry.label} ({entry.split}). "
                    f"{first.place} has it as {first.label} ({first.split}). Keep one row for it."
                )
        # In the folder's order, so that sorting the rows moves no split.
        rows = [once[source] for source in self.index.splits if source in once]
        splits = [each.split for each in rows]
        if len(set(splits)) == 1 == len(paths):  # all that there is, whatever it is called
            splits = ["train"] * len(rows)
        return Manifest.of_columns([r.source for r in rows], [r.label for r in rows], split=splits)

    def group_column(self, paths: Sequence[Path]) -> str | None:
        """What `data.groups` names, or else a column such as `subject` if that counts unasked."""
        for path in paths if self.keys.subjects else ():
            with suppress(InputError):  # it may be about anything
                names = getattr(self.read(path), "names", [])
                if (column := self.keys.group_among(names, path)) is not None:
                    return names[column]
        return self.keys.groups

    def column(self, paths: Sequence[Path], key: str | None) -> tuple[dict[str, str], str]:
        """The column `key`, or for None the split, by source. And why other tables lack it."""
        values, others = dict[str, str](), ""
        for path in paths:
            try:
                file = self.read(path)
            except InputError as error:  # it may be about anything
                others += f"{error} "
                continue
            if file is None or ((column := column_named(file.names, key)) is None and key):
                others += f"{path} has {listed(file.names, 12)}. " if file else ""
                continue
            for line, split in file.splits():
                place, row, kind = f"Line {line} of {path}", file.rows[line], key or "split"
                value = split if column is None else group_in(row[column], place, kind)
                for source in self.index.find(row[file.picture], split):
                    if value and values.setdefault(source, value) != value:
                        raise InputError(f"{place} gives {source} a second {kind}. Keep one row.")
        return values, others

    def _by_split(self, paths: Sequence[Path]) -> list[LabelFile]:
        """The file of each split, with that of training first."""
        files: dict[str, LabelFile] = {}
        for path in paths:
            if file := self.read(path):
                if (other := files.setdefault(file.split or "train", file)) is not file:
                    raise InputError(
                        f"Both {other.path} and {path} name the pictures. "
                        "Choose one with data.label_file=NAME."
                    )
            elif split_named(path.name) and len(paths) > 1:
                warn(f"Left out, since it names no picture in {self.root}: {path}.")
        if not files:
            raise InputError(
                f"No row of {listed(paths)} names a picture in {self.root}. A row needs a name or "
                f"a path within that folder, such as {min(self.index.splits)}, and a label. If the "
                "folders are the classes, move the file away."
            )
        return [files[split] for split in sorted(files, key=lambda split: split != "train")]

    def _entries(self, file: LabelFile, columns: list[int]) -> Iterator[LabelRow]:
        missing = []
        for line, split in file.splits() if columns else ():
            place, cell = f"Line {line} of {file.path}", file.rows[line][file.picture]
            match self.index.find(cell, split):
                case [source]:
                    split = split or self.index.splits[source] or "train"
                    yield LabelRow(source, split, file.label(line, columns), place)
                case [] if LEADS_OUT.search(cell):
                    raise InputError(f"{place} leads out of {self.root}. Give paths within it.")
                case []:
                    missing.append(f"{cell!r} on line {line}")
                case several:
                    raise InputError(f"{place} could be {listed(several)}. Give the whole path.")
        if missing:
            raise InputError(
                f"{file.path} names pictures that are not in {self.root}: {listed(missing)}. Add "
                "the pictures, or remove those rows. If the names are garbled, set data.encoding."
            )
