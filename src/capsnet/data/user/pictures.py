"""Pictures in a folder for each class, or with a table of labels beside them."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.readers.kinds import PICTURES, preset_for
from capsnet.data.readers.labelled_files import list_files
from capsnet.data.readers.listed_pictures import label_files_in
from capsnet.data.readers.pictures import InMemory, open_picture, pictures_in
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError

__all__ = ["FolderDataModule", "open_picture", "pictures_in"]


class FolderDataModule(UserDataModule):
    """`path/CLASS/`, `path/train/CLASS/` and so on, or pictures and a table of their labels."""

    def __init__(self, path: str | Path | None = None, **options: Any) -> None:
        super().__init__(path, **options)
        if not self.path.is_dir():
            raise InputError(
                f"{self.path} is not a folder. For a CSV or .npz of pixels, use data=table. For a "
                "CSV that names picture files, point data.path at the folder that holds them. "
                + ("" if PICTURES.has(self.path) else preset_for(self.path))
            )
        self.fetch = partial(_unchanged_file, self.path)

    def find(self) -> Manifest:
        found = list_files(self.path, PICTURES, self.keys(), [*label_files_in(self.path)])
        for row, source in enumerate(found.source):
            with suppress(OSError):  # which decoding reports, with all other failures
                found.digest[row] = digest_of((self.path / source).read_bytes())
        return found


def _unchanged_file(root: Path, source: str, digest: int) -> InMemory:
    path, fix = root / source, "Put it back as it was, or do without it. Then resume the run."
    try:
        contents = path.read_bytes()
    except OSError as error:
        fix = fix if digest else "Replace or remove it."  # which never could be read
        raise InputError(f"{path} cannot be read ({error.strerror}). {fix}") from error
    if digest_of(contents) != digest:
        raise InputError(f"{path} has changed since it was listed. {fix}")
    return InMemory(str(path), contents)
