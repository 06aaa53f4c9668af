"""Which files of a folder are images and which their masks, and in which split each pair is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from capsnet.data.readers.names import SPLIT_WORDS, words
from capsnet.data.readers.scans import SCANS
from capsnet.errors import InputError, listed

MASK = "masks?|labels?|gt|ground[ _-]?truth|truth|segs?|segmentations?|annotations?|manual"
IMAGE = "images?|imgs?|scans?|imaging|volumes?|raw"
SPLITS = SPLIT_WORDS | {"tr": "train", "ts": "test"}  # nnU-Net's imagesTr and imagesTs
# DRIVE pairs 21_training with 21_manual1.
ROLES = re.compile(rf"(?<![a-z])(manual\d|{MASK}|{IMAGE}|{'|'.join(SPLIT_WORDS)})(?![a-z])")
CHANNEL = re.compile(r"_000\d$")  # nnU-Net has a file for each
# A slice's number is called so, as in slice3_case7, or else is the last of several: 07 (12).
SLICE = re.compile(r"(?i)(slice|frame)[ _.-]?\d+"), re.compile(r"(?<=\d)\D+\d+\D*$")
LAYOUT = "Put images in images/ and their masks in masks/, under the same names."


class Pair(NamedTuple):
    images: list[str]  # a file for each channel, or one for all
    mask: str
    split: str
    group: str  # its patient, if its name has one
    is_numbered: bool  # whether its images' names end in their channels' numbers


def stem(name: str) -> str:
    return re.sub(r"(\.nii)?\.\w+$", "", PurePath(name).name, flags=re.IGNORECASE)


def is_mask(name: str) -> bool:
    """The nearest folder that says so decides, and otherwise the file's own name."""
    for part in *reversed(PurePath(name).parent.parts), stem(name):
        for answer, role in (True, MASK), (False, IMAGE):
            if re.search(rf"\b({role})\b", " ".join(words(part))):
                return answer
    return False


def pair_up(folder: Path, notes: list[str]) -> Iterator[Pair]:
    """With paths from `folder`. A test split that has no masks is left out, and noted."""
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. {LAYOUT}")
    names = [x.relative_to(folder).as_posix() for x in SCANS.within(folder)]
    if len(marked := {*filter(is_mask, names)}) in (0, len(names)):  # the folders say nothing
        marked = {name for name in names if is_mask(PurePath(name).name)}
    if not marked:
        raise InputError(f"{folder} has no masks among its {len(names):,} {SCANS.noun}. {LAYOUT}")
    # Folders count only where names recur, as in patient1/image.png and patient2/image.png.
    nested = max(Counter(key_of(name, False) for name in marked).values()) > 1
    masks: dict[tuple, str] = {}
    for name in sorted(marked):
        if (other := masks.setdefault(key_of(name, nested), name)) != name:
            raise InputError(f"{other} and {name} are masks of one image. Merge them, or move one.")
    images, lone = defaultdict[tuple, list[str]](list), list[str]()
    for name in (name for name in names if name not in marked):
        keys = key_of(name, nested), key_of(name, nested, channels=True)
        key = next((key for key in keys if key in masks), None)
        (lone if key is None else images[key]).append(name)
    if all(key[0] != "test" for key in masks) and {key_of(x, False)[0] for x in lone} == {"test"}:
        notes.append(f"Left out, as they have no masks: {listed(lone, 3)}")
    elif lone:
        raise InputError(f"These images have no mask: {listed(lone)}. {LAYOUT}")
    if lone := [name for key, name in masks.items() if key not in images]:
        raise InputError(f"These masks have no image: {listed(lone)}. {LAYOUT}")
    for key, files in images.items():
        is_numbered = all(key_of(name, nested) != key for name in files)
        if len(files) > 1 and (len({*map(stem, files)}) < len(files) or not is_numbered):
            raise InputError(f"{listed(files)} have one mask between them. Rename or move one.")
        name = CHANNEL.sub("", stem(files[0])) if is_numbered else stem(files[0])
        group = next((x.sub("", name) + "*" for x in SLICE if x.search(name)), files[0])
        yield Pair(files, masks[key], key[0], group, is_numbered)


def key_of(name: str, nested: bool, channels: bool = False) -> tuple[str, ...]:
    """The split, and what is left of a path without the words for roles and splits."""
    folders, own = PurePath(name).parent.parts, stem(name)
    named = [SPLITS[word] for part in folders for word in words(part) if word in SPLITS]
    split = next((each for each in named if each != "train"), "train")  # as in test/imagesTr
    kept = [*folders * nested, CHANNEL.sub("", own) if channels else own]
    text = re.sub(r"(?<=[a-z])T[rs]\b|(?<=[a-z])(?=[A-Z][a-z]{2})", " ", "/".join(kept)).casefold()
    return split, *re.findall(r"[^\W\d_]+|\d+", ROLES.sub(" ", text))
