"""Small images with masks, in the layouts and formats that people have."""

from pathlib import Path

import nibabel
import numpy as np
import tifffile
from PIL import Image

from capsnet.data import SegmentationDataModule

TINY = ["experiment=segmentation", "trainer.accelerator=cpu", "trainer.max_epochs=1", "logger=none"]
TINY += ["data.min_epoch_size=32", "~callbacks.dashboard", "trainer.enable_progress_bar=false"]
NARROW = {
    "ucaps": ["model.widths=[4]", "model.types=[2]", "model.dim=4"],
    "segcaps": ["model.types=[2,2]", "model.dim=4"],
    "unet": ["model.widths=[12,8]"],
}


def case(number, sides=(20, 26), classes=3):
    """An image of bytes whose classes differ in brightness, and its mask of class numbers."""
    random = np.random.RandomState(number)
    mask = np.zeros([side + number % 3 for side in sides], np.uint8)
    for label in range(1, classes):
        corner = [random.randint(side // 2 - 3) + (label - 1) * (side // 2) for side in sides]
        mask[tuple(slice(n, n + 4) for n in corner)] = label
    return (80 * mask + random.randint(40, size=mask.shape)).astype(np.uint8), mask


def save(path, values, affine=None):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name.lower():
        nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values, photometric="minisblack")
    else:
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(path)


def write(
    root, images="images/{}.png", masks="masks/{}.png", numbers=range(8), paint=None, **options
):
    affine = options.pop("affine", None)
    for number in numbers:
        image, mask = case(number, **options)
        save(root / images.format(number), image, affine)
        save(root / masks.format(number), paint(mask) if paint else mask, affine)
    return root


def paletted(colours):
    def paint(mask):
        picture = Image.fromarray(mask)
        picture.putpalette(np.ravel(colours).tolist())
        return picture

    return paint


def cases_in(root, **options):
    """The data, and all its cases in the order of their files."""
    data = SegmentationDataModule(root, **options)
    cases = [each.images.read(x) for each in data.splits for x in each.images.rows.source]
    return data, sorted(cases, key=lambda each: each.source)
