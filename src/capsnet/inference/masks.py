"""From image files to mask files, in the images' geometry and with the user's label values."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from torch import nn

from capsnet.core.files import write_atomically
from capsnet.data.plan import prepare, read_image
from capsnet.data.readers.label_maps import label_values
from capsnet.data.readers.pairs import CHANNEL, is_mask, stem
from capsnet.data.readers.scans import encode_mask, mask_name
from capsnet.errors import InputError, listed
from capsnet.inference.sliding import segment
from capsnet.runs.checkpoint import Description


def mask_paths(files: Sequence[str], output: Path, model: Description) -> dict[Path, list[Path]]:
    """Each mask's place below `output`, and its image's files. Masks among those are left out."""
    paths = [Path(each).absolute() for each in files]
    paths = [each for each in paths if output.absolute() not in each.parents] or paths
    root = _common(paths)
    paths = [each for each in paths if not is_mask(str(each.relative_to(root)))] or paths
    found, root, channels = defaultdict(list), _common(paths), model.preparation["channel_files"]
    for path in paths:
        own = stem(path.name)
        is_numbered = channels > 1 or (channels and own.endswith("_0000"))
        name = path.name.replace(own, CHANNEL.sub("", own), 1) if is_numbered else path.name
        found[output / path.parent.relative_to(root) / mask_name(name)].append(path)
    for mask, images in found.items():
        if len(images) > max(channels, 1):
            raise InputError(f"{listed(images)} would all have the mask {mask}. Rename them.")
    return found


def write_mask(model: nn.Module, known: Description, images: Sequence[Path], path: Path) -> None:
    scan = read_image(images)
    classes = segment(model, prepare(scan, known.preparation, images[0]), scan.sides)
    values, palette = label_values(classes.numpy(), known.preparation)
    if scan.nifti and values.ndim > classes.ndim:
        values = classes.numpy()  # it holds no colours
    write_atomically(path, encode_mask(values, scan, path.name, palette))


def _common(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([each.parent for each in paths]))
