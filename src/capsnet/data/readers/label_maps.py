"""What the values in masks stand for: 0 and 1, 0 and 255, indices, a palette or colours."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import aff2axcodes, as_closest_canonical

from capsnet.core.labels import JOIN
from capsnet.data.readers.array_files import reading
from capsnet.data.readers.pairs import Pair
from capsnet.data.readers.scans import COLOUR, Scan, packed, read_scan
from capsnet.errors import InputError, listed

MOST_CLASSES = 256
REDRAW = "Save masks as PNG, TIFF or NIfTI, and resize them only by the nearest neighbour."


def read_pair(folder: Path, pair: Pair) -> tuple[Scan, Scan]:
    """An image, and on its grid a mask with one channel of whole numbers."""
    image = read_scan(*(folder / each for each in pair.images))
    mask = read_scan(path := folder / pair.mask)
    if mask.sides != image.sides:
        theirs, ours = ("×".join(map(str, each.sides)) for each in (image, mask))
        raise InputError(f"{path} is {ours}, and its image {theirs}. Give it the image's size.")
    if (mask.nifti or image.nifti) and not _alike(mask.nifti, image.nifti):
        raise InputError(f"{path} is turned otherwise than its image. Give both one NIfTI affine.")
    if len(values := mask.values) not in (1, 3):
        raise InputError(f"{path} has {len(values)} channels. Give each pixel its class's number.")
    if values.dtype.kind == "f" and np.abs(values - (values := values.round())).max() > 0.01:
        raise InputError(f"{path} holds fractions, which are no classes. {REDRAW}")
    values = packed(values)[None] if len(values) == 3 else values.astype(np.int32)
    if mask.alpha is not None and not mask.alpha.all():  # painted on a transparent layer
        values = values * (mask.alpha > 0)
        values = values if values.any() else mask.alpha[None].astype(np.int32)
    mask.values = values
    if _is_blurred(values, path):
        raise InputError(f"{path} is blurred, as by JPEG: its edges have many values. {REDRAW}")
    return image, mask


def legend(
    counts: Mapping[str, Mapping[int, int]], palettes: list[dict], background: Any, folder: Path
) -> dict[str, Any]:
    """The classes' `values` and `names`, background first, from each mask's pixels by value."""
    pixels = sum(map(Counter, counts.values()), Counter[int]())
    if not 2 <= len(pixels) <= MOST_CLASSES:
        raise InputError(
            f"The masks hold {len(pixels):,} different values ({listed(map(spelt, pixels))}). "
            f"Give each of 2 to {MOST_CLASSES} classes one, and not each object."
        )
    ones, full = ([name for name in counts if value in counts[name]] for value in (1, 255))
    if {*pixels} == {0, 1, 255} and not {*ones} & {*full}:
        raise InputError(f"{ones[0]} holds 0 and 1, and {full[0]} 0 and 255. Save them alike.")
    # An editor may number each file's colours anew, and then only those tell the classes.
    entries = {entry for palette in palettes for entry in palette.items()}
    is_paletted = all(palettes) and len(entries) == len({n for _, n in entries}) == len(pixels)
    indices = dict(entries) if is_paletted else {}
    given, spellings = _names_in(folder), {x: spelt(indices.get(x, x)) for x in pixels}
    names = {x: given.get(spellings[x], spellings[x]).replace(JOIN, "/") for x in pixels}
    names = names if len({*names.values()}) == len(names) else spellings
    order = sorted(pixels, key=lambda x: indices.get(x, x))
    if background is None:
        first = order[0] if spellings[order[0]] == "0" else pixels.most_common(1)[0][0]
    else:
        named = {text.lower(): x for x in order for text in (spelt(x), spellings[x], names[x])}
        if (first := named.get(str(background).lower())) is None:  # type: ignore[assignment]
            raise InputError(f"data.background={background} is none of {listed(named, 20)}.")
    order.sort(key=lambda x: x != first)
    found = {"values": order, "names": [names[x] for x in order]}
    return found | ({"indices": [indices[x] for x in order]} if indices else {})


def counts_of(values: np.ndarray) -> dict[int, int]:
    return dict(np.transpose(np.unique(values, return_counts=True)).tolist())


def spelt(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def label_values(classes: np.ndarray, known: Mapping[str, Any]) -> tuple[np.ndarray, Any]:
    """Class numbers as the user's masks have them, and those masks' palette if they have one."""
    values = np.array(known["values"])
    colours = np.where(values >= COLOUR, values >> np.c_[[16, 8, 0]], values).astype(np.uint8).T
    if indices := known.get("indices"):
        palette = np.zeros((256, 3), np.uint8)
        palette[indices] = colours
        return np.uint8(indices)[classes], palette.ravel().tolist()  # type: ignore[index]
    kind = np.result_type(*map(np.min_scalar_type, values))
    return (colours if values.max() >= COLOUR else values.astype(kind))[classes], None


def _names_in(folder: Path) -> dict[str, str]:
    """From the dataset.json of the Decathlon, {"1": "liver"}, or of nnU-Net, {"liver": 1}."""
    if not (path := folder / "dataset.json").is_file():
        return {}
    with reading(path):
        labels = json.loads(path.read_bytes()).get("labels", {}).items()
    return dict((k, v) if isinstance(v, str) else (str(v), k) for k, v in labels)


def _alike(one: Any, other: Any) -> bool:
    """Whether two NIfTI files are stored the same way up, or else say that they lie alike."""
    if not (one and other) or aff2axcodes(one.affine) == aff2axcodes(other.affine):
        return bool(one and other)
    return np.allclose(as_closest_canonical(one).affine, as_closest_canonical(other).affine, 0, 0.1)


def _is_blurred(values: np.ndarray, path: Path) -> bool:
    """Whether many of its values come only as specks, which few classes do."""
    every = counts_of(here := values[..., 1:, 1:])
    solid = counts_of(here[(here == values[..., :-1, 1:]) & (here == values[..., 1:, :-1])])
    specks = sum(4 * solid.get(value, 0) < count for value, count in every.items())
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg") and not {*every} <= {0, 255}
    return is_lossy or specks > max(3, len(every) / 2)
