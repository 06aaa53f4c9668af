"""How scans become a segmentation model's input, from the training cases as in nnU-Net (2021)."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capsnet.data.readers.scans import Scan
from capsnet.errors import InputError

MOST_PIXELS = {2: 128**2, 3: 48**3}  # in a patch, by its axes
MULTIPLE = 8  # of a patch's sides, so that a model can halve them three times
AIR, TISSUE = -900, 200  # in Hounsfield units. CT has some below the first, and most below both


def patch_for(sides: np.ndarray, spacing: Sequence[float]) -> list[int]:
    """The median of `sides` [N,axes], less what is too much along the axis that is longest."""
    patch = np.maximum(np.median(sides, axis=0) // MULTIPLE, 1).astype(int) * MULTIPLE
    while patch.prod() > MOST_PIXELS[len(patch)]:
        patch[np.argmax(patch * spacing * (patch > MULTIPLE))] -= MULTIPLE
    return patch.tolist()


def window_for(samples: list[np.ndarray], inside: np.ndarray, method: str | None) -> Any:
    """None, or a channel's bounds, mean and deviation for all cases. CT's are the foreground's."""
    values = np.concatenate(samples)
    is_ct = np.median([*map(np.min, samples)]) <= AIR and np.median(values) < TISSUE
    values = values[inside] if is_ct and inside.any() else values
    bounds = np.percentile(values, [0.5, 99.5] if is_ct else [0, 100]).tolist()
    is_shared = method == "dataset" or (is_ct and not method)
    return [*bounds, float(values.mean()), float(values.std()) or 1.0] if is_shared else None


def prepare(scan: Scan, plan: Mapping[str, Any], name: object) -> Tensor:
    """A scan [C,*sides] at the plan's spacing, with a mean of about 0 and a deviation of 1."""
    values, windows, spacing = scan.values, plan["windows"], plan["spacing"]
    if len(scan.sides) == len(spacing) == 2 and {len(values), len(windows)} == {1, 3}:
        values = values.mean(axis=0, keepdims=True).repeat(len(windows), axis=0)
    if (len(values), len(scan.sides)) != (len(windows), len(spacing)):
        raise InputError(
            f"{name} has {len(scan.sides)} axes and {len(values)} channels, and the model takes "
            f"{len(spacing)} and {len(windows)}. Save it as the training images are."
        )
    image = torch.from_numpy(values.astype(np.float32, order="C"))
    # Colours are normalised together, which keeps the hue.
    is_colour = image.shape[:-2] == (3,) and plan["channel_files"] < 3 and not any(windows)
    for channel, window in zip([image] if is_colour else image, windows, strict=False):
        low, high, mean, deviation = window or (-math.inf, math.inf, channel.mean(), channel.std())
        channel.clamp_(low, high).sub_(mean).div_(deviation or 1)
    if not scan.nifti:  # a file that states no spacing has that of the training files
        scan.spacing = tuple(plan["usual_spacing"])
    sides = np.multiply(scan.sides, scan.spacing) / spacing
    return resize(image, sides.round().clip(min=1).astype(int).tolist())


def resize(image: Tensor, sides: Sequence[int]) -> Tensor:
    if list(image.shape[1:]) == list(sides):
        return image
    mode = "bilinear" if len(sides) == 2 else "trilinear"
    return torch.nn.functional.interpolate(image[None], list(sides), mode=mode)[0]


def moved_mask(mask: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
    """Move each class's share [1,*sides] as an image is moved, since nearest pixels are jagged."""
    first, *others = mask.unique().tolist()
    best = move((mask == first)[None].float())[0]
    moved = torch.full_like(best, first, dtype=mask.dtype)
    for label, share in ((x, move((mask == x)[None].float())[0]) for x in others):
        moved, best = moved.masked_fill_(share > best, label), best.maximum(share)
    return moved
