"""Which of a folder's pictures a cell such as `7`, `IMG_7.JPG` or `train\\7.png` names."""

import os
import posixpath
from collections import defaultdict
from pathlib import Path
from unicodedata import normalize

from capsnet.data.readers.cells import group_name
from capsnet.data.readers.kinds import PICTURES, FileKind
from capsnet.data.readers.names import split_named


class PictureIndex:
    """Cells are looked up and never opened, so that none can lead out of the folder."""

    def __init__(self, root: Path, kind: FileKind = PICTURES) -> None:
        self.root = root
        # Each picture's source, and the split that its folder stands for.
        self.splits: dict[str, str | None] = {}
        self._named: dict[str, list[str]] = defaultdict(list)
        whole = Path(os.path.abspath(root))  # noqa: PTH100, as resolve would rename a link
        self._above = _key(whole.parent.as_posix()).rstrip("/") + "/"
        for path in kind.within(root):
            folders = path.parts[len(root.parts) : -1]
            source = "/".join([*folders, path.name])
            self.splits[source] = next(filter(None, map(split_named, folders)), None)
            for depth in range(len(folders) + 2):
                for name in path.name, path.stem:
                    tail = [whole.name, *folders, name][depth:]
                    self._named[_key("/".join(tail))].append(source)
        self._split_folders = set(self.splits.values())
        self._names_recur = any(
            len({self.splits[path] for path in paths}) > 1 for paths in self._named.values()
        )

    def find(self, cell: str, split: str | None) -> list[str]:
        """The pictures that fit best, for a row of `split`."""
        cell = posixpath.normpath(cell.replace("\\", "/"))
        found = self._named.get(_key(cell).removeprefix(self._above), [])
        if self._names_recur and "/" not in cell:  # test/7.png must not stand in for train/7.png
            homes = (each for each in (split, "train") if each and each in self._split_folders)
            home = next(homes, None)
            found = [path for path in found if self.splits[path] == home]
        if len(found) > 1:
            paths, wanted = {each: self.root / each for each in found}, self.root / cell
            found = [s for s in found if wanted in (paths[s], paths[s].with_suffix(""))] or found
            found = [s for s in found if wanted.name in (paths[s].name, paths[s].stem)] or found
        return found


def _key(name: str) -> str:
    """A name less what systems and spreadsheets change: case, accents' form, 007 to 7 or 7.0."""
    return group_name(normalize("NFC", name))
