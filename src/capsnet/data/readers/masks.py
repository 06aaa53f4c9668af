"""Segmentation masks that lie among the photos of a class, and are no examples of it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np

from capsnet.data.readers.pictures import open_picture
from capsnet.errors import InputError

MASK = r"(?:masks?|gt|ground[ _-]?truth|seg(?:mentations?)?|labels?|annotations?)"
AFFIX = re.compile(rf"^{MASK}(?:[ _.-]|$)|(?:[ _.-]|(?<=\d)){MASK}(?:[ _-]?\d+)?$", re.IGNORECASE)
PHOTO = re.compile(r"^(?:image|img)[ _.-]|[ _.-](?:image|img)$", re.IGNORECASE)  # img_1 has mask_1


def find_masks(root: Path, sources: Sequence[str]) -> np.ndarray:
    """Whether each is a picture of a few tones that takes its name from a photo."""
    photos, keys = defaultdict[object, list[str]](list), list[object]()
    for source, path in zip(sources, map(PurePosixPath, sources), strict=True):
        # A mask that is called so may lie anywhere. Any other lies beside its photo.
        name, place = PHOTO.sub("", AFFIX.sub("", path.stem)), path.with_suffix("")
        keys.append(name if AFFIX.search(path.stem) or AFFIX.search(path.parent.name) else place)
        for key in (name, place) if keys[-1] is place else ():
            photos[key].append(source)

    @cache
    def has_few_tones(source: str) -> bool:
        try:
            tones = np.asarray(open_picture(root / source).convert("L")).ravel() // 8
        except InputError:  # which reading it will report
            return False
        return bool(np.sort(np.bincount(tones))[-4:].sum() >= 0.95 * len(tones))

    def is_mask(source: str, key: object) -> bool:
        others = [each for each in photos[key] if each != source]
        # A class of drawings may be called gt.
        is_meant = AFFIX.search(PurePosixPath(source).stem) or not all(map(has_few_tones, others))
        return bool(others and is_meant) and has_few_tones(source)

    return np.array([*map(is_mask, sources, keys)], dtype=bool)
