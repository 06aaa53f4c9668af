"""From files to the inputs of a model of series, sound, arrays or scenes, as training read them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from torch import Tensor

from capsnet.core.inputs import InputSpec
from capsnet.data.readers.cells import LabelKeys
from capsnet.data.readers.kinds import PICTURES, FileKind
from capsnet.data.readers.scene import patches, read_cubes
from capsnet.data.readers.series import SeriesReader
from capsnet.data.readers.sound import QUIET
from capsnet.data.windows import Windows, checked, cut
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Description


def files_for(spec: InputSpec) -> FileKind:
    return (
        PICTURES if spec.is_picture else SeriesReader(len(spec.shape) - 1, None, _rate(spec)).kind
    )


def with_arrays(
    names: Iterable[str], model: Description
) -> Iterator[tuple[str, Tensor | InputError]]:
    """Each row, beat, window or pixel of each file, or else what is wrong with the file."""
    for name in names:
        try:
            for windows in windows_in(path := Path(name), model):
                sources = (name.removesuffix(path.name) + each for each in windows.rows.source)
                yield from zip(sources, windows.views(), strict=True)
        except InputError as error:
            yield name, error


def windows_in(path: Path, model: Description) -> list[Windows]:
    """There are none in a file that holds only labels."""
    spec, data = model.input, model.config.get("data") or {}
    if not (kind := files_for(spec)).has(path):
        raise InputError(f"{path} is none of this model's {kind.noun}: {' '.join(kind.suffixes)}.")
    if spec.kind == "scene":
        return [patches(path.name, cube, spec.shape[1]) for cube in read_cubes(path, spec.shape[0])]
    column = data.get("label_column")  # a list names columns that are no samples anyway
    keys = LabelKeys(
        column=column if isinstance(column, str) else None, encoding=data.get("encoding")
    )
    reader = SeriesReader(len(spec.shape) - 1, spec.shape[0], _rate(spec), keys)
    records = reader.unlabelled(path, spec.shape[1], spec.reader.get("by_file", False))
    records = [each.with_channels(spec.reader.get("channels", [])) for each in records]
    return [cut(checked(records), spec.shape, QUIET if _rate(spec) else 0)] if records else []


def _rate(spec: InputSpec) -> int | None:
    return spec.reader.get("sample_rate")
