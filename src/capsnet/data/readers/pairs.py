"""Which files of a folder are images and which their masks, and in which split each pair is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from capsnet.data.readers.names import SPLIT_WORDS, words
from capsnet.errors import InputError, listed

MASK = "masks?|labels?|gt|ground[ _-]?truth|truth|segs?|segmentations?|annotations?|manual"
IMAGE = "images?|imgs?|scans?|volumes?|raw"
SPLITS = SPLIT_WORDS | {"tr": "train", "ts": "test"}  # nnU-Net's imagesTr and imagesTs
# DRIVE pairs 21_training with 21_manual1.
ROLES = re.compile(rf"(?<![a-z])(manual\d|{MASK}|{IMAGE}|{'|'.join(SPLIT_WORDS)})(?![a-z])")
CHANNEL = re.compile(r"_000\d$")  # nnU-Net has a file for each
LAYOUT = "Put images in images/ and their masks in masks/, under the same names."


class Pair(NamedTuple):
    images: list[str]  # a file for each channel, or one for all
    mask: str
    split: str


def stem(name: str) -> str:
    return re.sub(r"(\.nii)?\.\w+$", "", PurePath(name).name, flags=re.IGNORECASE)


def is_mask(name: str) -> bool:
    """The nearest folder that says so decides, and otherwise the file's own name."""
    for part in *reversed(PurePath(name).parent.parts), stem(name):
        for answer, role in (True, MASK), (False, IMAGE):
            if re.search(rf"\b({role})\b", " ".join(words(part))):
                return answer
    return False


def pair_up(names: Iterable[str]) -> tuple[list[Pair], list[str]]:
    """The pairs among paths below one folder, and the images of a test split that has no masks."""
    names = list(names)
    marked = {name for name in names if is_mask(name)}
    if not marked:  # beside its image, in a folder that is called images
        marked = {name for name in names if is_mask(PurePath(name).name)}
    if not marked:
        raise InputError(f"There are no masks, only files such as {names[0]}. {LAYOUT}")
    # Folders count only where names recur, as in patient1/image.png and patient2/image.png.
    nested = max(Counter(_key(name, False) for name in marked).values()) > 1
    masks: dict[tuple, str] = {}
    for name in sorted(marked):
        if (other := masks.setdefault(_key(name, nested), name)) != name:
            raise InputError(f"{other} and {name} are masks of one image. Merge them, or move one.")
    images, lone = defaultdict[tuple, list[str]](list), []
    for name in (name for name in names if name not in marked):
        keys = _key(name, nested), _key(name, nested, channels=True)
        key = next((key for key in keys if key in masks), None)
        (lone if key is None else images[key]).append(name)
    unscored = [] if any(key[0] == "test" for key in masks) else [*filter(_is_test, lone)]
    if lone := sorted({*lone} - {*unscored}):
        raise InputError(f"These images have no mask: {listed(lone)}. {LAYOUT}")
    if lone := [name for key, name in masks.items() if key not in images]:
        raise InputError(f"These masks have no image: {listed(lone)}. {LAYOUT}")
    for files in (files for files in images.values() if len(files) > 1):
        if len({*map(stem, files)}) < len(files) or not all(CHANNEL.search(stem(x)) for x in files):
            raise InputError(f"{listed(files)} have one mask between them. Rename or move one.")
    return [Pair(files, masks[key], key[0]) for key, files in images.items()], unscored


def _is_test(name: str) -> bool:
    return _key(name, False)[0] == "test"


def _key(name: str, nested: bool, channels: bool = False) -> tuple[str, ...]:
    """The split, and what is left of a path without the words for roles and splits."""
    folders, own = PurePath(name).parent.parts, stem(name)
    named = [SPLITS[word] for part in folders for word in words(part) if word in SPLITS]
    split = next((each for each in named if each != "train"), "train")  # as in test/imagesTr
    kept = [*folders * nested, CHANNEL.sub("", own) if channels else own]
    text = re.sub(r"(?<=[a-z])T[rs]\b|(?<=[a-z])(?=[A-Z][a-z]{2})", " ", "/".join(kept)).casefold()
    return split, *re.findall(r"[^\W\d_]+|\d+", ROLES.sub(" ", text))
