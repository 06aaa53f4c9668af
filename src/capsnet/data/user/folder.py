"""Pictures in a folder for each class, or with a CSV file of labels beside them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from capsnet.data.user.class_folders import has_class_folders, read_class_folders
from capsnet.data.user.depth import DIM, WHITE
from capsnet.data.user.examples import Examples, listed, warn
from capsnet.data.user.groups import with_groups
from capsnet.data.user.listed_pictures import csv_files_in, holds_predictions, read_listed
from capsnet.data.user.own import DEFAULT_SIZE, OwnDataModule, as_texts, default_size
from capsnet.data.user.picture_index import PictureIndex
from capsnet.data.user.pictures import fit_picture, open_picture, pictures_in, visible_in
from capsnet.errors import InputError


class FolderDataModule(OwnDataModule):
    """`path/CLASS/`, `path/train/CLASS/` and so on, or pictures and a CSV file of their labels.

    Args:
        label_file: That CSV file, or a list with one for each split. By default it is looked for
            in `path`, unless the pictures are in class folders.
        groups: What has to stay in one split, such as a patient: a column of a CSV file, or a
            regular expression for the file's name.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        label_file: str | Path | Sequence[str] | None = None,
        groups: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        self.label_files = [self._locate(name) for name in as_texts(label_file)]
        if isinstance(groups, list | tuple):
            raise InputError(f"data.groups is one column or one pattern, not the list {groups}.")
        self.groups = None if groups is None else str(groups)
        self._asked_for_range = self.pixel_range is not None
        self._inferred_range: Sequence[float] | None = None

    def find(self) -> dict[str, Examples]:
        found = self._labelled()
        if self.groups is None:
            return found
        files = list(dict.fromkeys([*self.label_files, *self._csv_files()]))
        return with_groups(found, self.groups, self.path, files)

    def _labelled(self) -> dict[str, Examples]:
        if not self.path.is_dir():
            raise InputError(
                f"{self.path} is not a folder. For a CSV or .npz of pixels, use data=table. For a "
                "CSV that names picture files, point data.path at the folder that holds them."
            )
        if files := self.label_files or self._unasked_label_files():
            if not any(pictures_in(self.path)):
                raise InputError(f"{self.path} holds no pictures. For pixels, use data=table.")
            found, unlabelled = self._read_listed(files)
            if unlabelled:
                names = listed(path.relative_to(self.path) for path in unlabelled)
                warn(f"Left out, since no row gives them a label: {names}.")
            return found
        if self.label_column is not None:
            raise InputError(
                f"data.label_column is for a CSV file, and none labels {self.path}. "
                "Name it with data.label_file=NAME."
            )
        found = read_class_folders(self.path, self.keep_classes)
        self._mention_other_labels(found)
        return found

    def load(self, parts: list[Examples]) -> list[Tensor]:
        first = parts[0].images[0]
        size = self.image_size or default_size(open_picture(first, self.pixel_range).size[::-1])
        images, whites = self._load(parts, size, self.pixel_range)
        if self._asked_for_range and not whites:
            warn("data.pixel_range changes nothing: it is for grey pictures of more than 8 bits.")
        if not self.pixel_range and (depths := {p: w for p, w in whites.items() if w > 1}):
            # One scale for all, or a dark picture would be brightened as if it had fewer bits.
            self._inferred_range = 0, (white := max(depths.values()))
            if min(depths.values()) < white:
                size = images[0].shape[2], images[0].shape[3]
                del images
                images, _ = self._load(parts, size, self._inferred_range)
            if dim := [path for path, own in depths.items() if 255 * own / white <= DIM]:
                warn(
                    f"These are nearly black on the others' scale of 0 to {white}: {listed(dim)}. "
                    "If they have fewer bits, save all pictures with one bit depth."
                )
        if self.channels is None and all(map(_is_grey, images)):
            images = [each[:, :1].contiguous() for each in images]
        if (brightest := int(images[0].max())) <= DIM:
            warn(
                f"The brightest training pixel is {brightest} of 255. If these pictures use a part "
                "of their range, stretch them to all of it."
            )
        return images

    def follow(
        self, class_names: Sequence[str], pixel_range: Sequence[float] | None, named_axes: bool
    ) -> None:
        super().follow(class_names, pixel_range, named_axes)
        self.pixel_range = self.pixel_range or pixel_range  # one that was asked for wins

    def trained_range(self) -> Sequence[float] | None:
        return self.pixel_range or self._inferred_range

    def _locate(self, name: str) -> Path:
        for path in self.path / name, Path(name).expanduser():
            if path.is_file():
                return path
        raise InputError(f"There is no file {name} in {self.path}. Check data.label_file.")

    def _csv_files(self) -> list[Path]:
        folders = [self.path, *filter(Path.is_dir, visible_in(self.path))]
        return [file for folder in folders for file in csv_files_in(folder)]

    def _unasked_label_files(self) -> list[Path]:
        files = self._csv_files()
        if not files or has_class_folders(self.path, self.keep_classes):
            return []
        return [file for file in files if not holds_predictions(file)]

    def _read_listed(self, files: list[Path]) -> tuple[dict[str, Examples], list[Path]]:
        index = PictureIndex(self.path)
        return read_listed(index, files, self.label_column, self.keep_classes, self.groups)

    def _mention_other_labels(self, found: dict[str, Examples]) -> None:
        """Folders such as part_1 look like classes, until a CSV file cuts across them."""
        folders = _labels(found)
        for file in csv_files_in(self.path):
            with suppress(InputError):  # it was not asked for, and may be about anything
                rows = {} if holds_predictions(file) else _labels(self._read_listed([file])[0])
                pairs = {(folders[path], rows[path]) for path in rows.keys() & folders.keys()}
                if len(pairs) > len(dict(pairs)):
                    warn(
                        f"The classes are the folders {listed(sorted(set(folders.values())))}. "
                        f"To take them from {file.name}, add data.label_file={file.name}."
                    )

    def _load(
        self, parts: list[Examples], size: tuple[int, int], pixel_range: Sequence[float] | None
    ) -> tuple[list[Tensor], dict[Path, float]]:
        """The images, and the value that was white in each file of more than 8 bits."""
        images = self.allocate(parts, (self.channels or 3, *size))
        must_match = self.image_size is None and size != DEFAULT_SIZE
        failures, whites = [], {}
        for path, image in _each(parts, images):
            try:
                picture = open_picture(path, pixel_range)
            except InputError as error:
                failures.append(str(error))
                continue
            if must_match and picture.size[::-1] != size:
                return self._load(parts, DEFAULT_SIZE, pixel_range)
            if WHITE in picture.info:
                whites[path] = picture.info[WHITE]
            image.copy_(fit_picture(picture, image.shape))
        require_readable(failures)
        return images, whites


def require_readable(failures: Sequence[str]) -> None:
    if failures:
        more = [f"{len(failures) - 10:,} more cannot be read."] if failures[10:] else []
        raise InputError("\n".join(sorted(failures)[:10] + more))


def _labels(found: dict[str, Examples]) -> dict[Path, str]:
    return {
        path: label
        for part in found.values()
        for path, label in zip(part.images, part.labels, strict=True)
    }


def _each(parts: list[Examples], images: list[Tensor]) -> Iterator[tuple[Path, Tensor]]:
    """Each file and its place in `images`, with a progress bar if they take a while."""
    pairs = (
        (path, tensor[row])
        for part, tensor in zip(parts, images, strict=True)
        for row, path in enumerate(part.images)
    )
    total = sum(map(len, parts))
    yield from tqdm(pairs, "Reading pictures", total, leave=False, delay=2, disable=None)


def _is_grey(images: Tensor) -> bool:
    return images[:, 0].equal(images[:, 1]) and images[:, 0].equal(images[:, 2])
