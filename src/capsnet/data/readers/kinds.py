"""The kinds of file that hold examples: finding them, and naming the preset that takes them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from capsnet.data.readers.names import visible_in


@dataclass(frozen=True)
class FileKind:
    noun: str
    suffixes: Collection[str]
    preset: str = ""
    apart: Collection[Path] = ()  # files that only look like examples

    def has(self, path: Path) -> bool:
        is_named = path.name.lower().endswith(tuple(self.suffixes))
        return is_named and not (path.is_dir() or path in self.apart)

    def within(self, folder: str | Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
        """The files in a folder and its subfolders, sorted. Hidden ones are left out."""
        if (real := Path(folder).resolve()) not in above:  # or it is a link back to a parent
            for path in visible_in(Path(folder)):
                if self.has(path):
                    yield path
                elif path.is_dir():
                    yield from self.within(path, above | {real})


PICTURES = FileKind(
    "pictures",
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic", ".heif"},
    "experiment=photos",
)
SOUNDS = FileKind("sound files", [".wav", ".flac", ".ogg", ".mp3"], "experiment=audio")
SERIES = FileKind(  # of one data set in several formats, the first here is read
    "series",
    [".ts", ".tsv", ".csv", ".npz", ".mat", ".npy", ".xlsx", ".txt", ".hea"],
    "experiment=signals, or for a scene and its label map experiment=hyperspectral",
)
ARRAYS = FileKind("arrays", [".npz", ".mat", ".npy", ".tif", ".tiff"], "experiment=arrays")
NOT_PICTURES = "For series use experiment=signals, and for more bands or slices experiment=arrays."


def preset_for(path: Path) -> str:
    """A sentence on the preset for most of the files at `path`, if there is one."""
    kinds = PICTURES, SOUNDS, SERIES
    counts = [len([*kind.within(path)]) if path.is_dir() else kind.has(path) for kind in kinds]
    most = kinds[counts.index(max(counts))]
    return f"For {most.noun}, use {most.preset}." * any(counts)
