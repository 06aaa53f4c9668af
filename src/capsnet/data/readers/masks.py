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
AFFIX = re.compile(rf"^{MASK}[ _.-]|[ _.-]{MASK}(?:[ _-]?\d+)?$", re.IGNORECASE)


def find_masks(root: Path, sources: Sequence[str]) -> np.ndarray:
    """Whether each is a picture of a few tones that takes its name from a photo."""
    paths = [PurePosixPath(source) for source in sources]
    named = [bool(AFFIX.search(p.stem) or re.fullmatch(MASK, p.parent.name.lower())) for p in paths]
    stems = {path.stem for path, is_named in zip(paths, named, strict=True) if not is_named}
    namesakes = defaultdict(list)
    for source in sources:
        namesakes[source.rpartition(".")[0]].append(source)

    @cache
    def has_few_tones(source: str) -> bool:
        try:
            tones = np.asarray(open_picture(root / source).convert("L")).ravel() // 8
        except InputError:  # which reading it will report
            return False
        return bool(np.sort(np.bincount(tones))[-4:].sum() >= 0.95 * len(tones))

    def is_mask(source: str, path: PurePosixPath, is_named: bool) -> bool:
        if is_named:
            return AFFIX.sub("", path.stem) in stems and has_few_tones(source)
        others = [each for each in namesakes[source.rpartition(".")[0]] if each != source]
        return not all(map(has_few_tones, others)) and has_few_tones(source)

    return np.array(list(map(is_mask, sources, paths, named)), dtype=bool)
