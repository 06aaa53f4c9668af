"""From image files to mask files, in the images' geometry and with the user's label values."""

from collections import defaultdict
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path
from typing import Any

from capsnet.core.files import write_atomically
from capsnet.data.plan import prepare
from capsnet.data.readers.label_maps import label_values
from capsnet.data.readers.pairs import CHANNEL, is_mask, key_of, stem
from capsnet.data.readers.scans import EXACT, encode_mask, read_scan
from capsnet.errors import InputError, listed
from capsnet.inference.sliding import segment


def mask_paths(files: Sequence[str], output: Path, plan: dict[str, Any]) -> dict[Path, list[Path]]:
    """Each mask's place below `output`, and its image's files. Their true masks are left out."""
    paths = [Path(each).absolute() for each in files]
    paths = [each for each in paths if output.absolute() not in each.parents] or paths
    root = commonpath([each.parent for each in paths])
    names = {each: each.relative_to(root).as_posix() for each in paths}
    keys = {key_of(x, False, n) for x in names.values() if not is_mask(x) for n in (False, True)}
    paths = [each for each, x in names.items() if not (is_mask(x) and key_of(x, False) in keys)]
    found, root = defaultdict[Path, list](list), commonpath([each.parent for each in paths])
    for path in paths:
        own, channels = stem(path.name), plan["channel_files"]
        suffix = path.name[len(own) :] if path.name.lower().endswith(EXACT) else ".png"
        own = CHANNEL.sub("", own) if channels > 1 or (channels and own.endswith("_0000")) else own
        images = found[mask := output / path.parent.relative_to(root) / (own + suffix)]
        images.append(path)
        if len(images) > max(channels, 1):
            raise InputError(f"{listed(images)} would all have the mask {mask}. Rename them.")
    return found


def write_mask(model: Any, plan: dict[str, Any], images: Sequence[Path], path: Path) -> None:
    scan = read_scan(*sorted(images))
    classes = segment(model, prepare(scan, plan, images[0]), scan.sides).numpy()
    values, palette = label_values(classes, plan)
    values = classes if scan.nifti and values.ndim > classes.ndim else values  # it holds no colours
    write_atomically(path, encode_mask(values, scan, path.name, palette))
