"""How scans become a segmentation model's input. It follows from the training cases, as in nnU-Net
(Isensee and others, 2021), and a checkpoint keeps it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from capsnet.data.readers.scans import Scan, read_scan
from capsnet.errors import InputError, listed

MOST_PIXELS = {2: 128**2, 3: 48**3}  # in a patch, by its axes
MULTIPLE = 8  # of a patch's sides, so that a model can halve them three times
AIR = -900  # in Hounsfield units, below which only CT has much


class Outline(NamedTuple):
    """What a plan needs of one case."""

    shape: tuple[int, ...]  # with its channels
    spacing: tuple[float, ...]
    sample: np.ndarray  # [C,n] of its pixels
    classes: np.ndarray  # [n], their values in the mask


def read_image(paths: Sequence[Path]) -> Scan:
    """A case's files, one after the other as its channels."""
    scan, *others = map(read_scan, paths)
    if any(each.sides != scan.sides for each in others):
        raise InputError(f"The channels {listed(paths)} differ in size. Put them on one grid.")
    if others:
        scan.values = np.concatenate([each.values for each in (scan, *others)])
    return scan


def median_spacing(cases: Sequence[Outline]) -> list[float]:
    return np.median([each.spacing for each in cases], axis=0).tolist()


def patch_for(cases: Sequence[Outline], spacing: Sequence[float]) -> list[int]:
    """The median case, less what is too much along the axis that is longest in millimetres."""
    median = np.median([resampled(x.shape[1:], x.spacing, spacing) for x in cases], axis=0)
    patch = np.maximum(median // MULTIPLE, 1).astype(int) * MULTIPLE
    while patch.prod() > MOST_PIXELS[len(patch)]:
        patch[np.argmax(patch * spacing * (patch > MULTIPLE))] -= MULTIPLE
    return patch.tolist()


def windows_for(cases: Sequence[Outline], background: int, method: str | None) -> list[Any]:
    """For each channel None, or the bounds, the mean and the deviation that all cases share.

    Only CT has the same units in every scan. Its window is that of the foreground.
    """
    windows: list[Any] = []
    for channel in range(max(each.shape[0] for each in cases)):
        samples = [each.sample[channel % len(each.sample)] for each in cases]
        values, is_ct = np.concatenate(samples), np.median([*map(np.min, samples)]) <= AIR
        inside = values[np.concatenate([each.classes != background for each in cases])]
        values = inside if (is_ct := is_ct and np.median(values) < 200) and len(inside) else values
        bounds = np.percentile(values, [0.5, 99.5] if is_ct else [0, 100])
        window = [*bounds.tolist(), float(values.mean()), float(values.std()) or 1.0]
        windows.append(window if method == "dataset" or (is_ct and not method) else None)
    return windows


def resampled(sides: Sequence[int], spacing: Sequence[float], target: Sequence[float]) -> list[int]:
    return [max(round(n * a / b), 1) for n, a, b in zip(sides, spacing, target, strict=True)]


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
    for channel, window in zip(image, windows, strict=True):
        low, high, mean, deviation = window or (-math.inf, math.inf, *_moments(channel))
        channel.clamp_(low, high).sub_(mean).div_(deviation)
    return resize(image, resampled(scan.sides, spacing_of(scan, plan), spacing))


def spacing_of(scan: Scan, plan: Mapping[str, Any]) -> Sequence[float]:
    """A file that states no spacing is taken to have that of the training files."""
    return scan.spacing if scan.nifti else plan["usual_spacing"]


def resize(image: Tensor, sides: Sequence[int]) -> Tensor:
    if list(image.shape[1:]) == list(sides):
        return image
    return interpolate(
        image[None], list(sides), mode=f"{'bi' if len(sides) == 2 else 'tri'}linear"
    )[0]


def moved_mask(mask: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
    """Move each class's share [1,*sides] as an image is moved. The nearest pixel would be jagged."""
    best = moved = None
    for label in mask.unique():
        share = move((mask == label)[None].float())[0]
        if best is None or moved is None:
            best, moved = torch.zeros_like(share), torch.zeros_like(share, dtype=mask.dtype)
        moved, best = moved.masked_fill_(share > best, label), best.maximum(share)
    assert moved is not None
    return moved


def _moments(channel: Tensor) -> tuple[float, float]:
    deviation, mean = torch.std_mean(channel)
    return float(mean), float(deviation) or 1.0
