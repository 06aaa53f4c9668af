"""Pictures, TIFF stacks and NIfTI volumes in their own size and units, and masks like them."""

import gzip
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import tifffile
from nibabel import orientations
from PIL import Image, ImageOps

from capsnet.core.memory import require_memory
from capsnet.data.readers.array_files import reading, tiff_series
from capsnet.data.readers.kinds import PICTURES, FileKind
from capsnet.data.readers.pictures import formats
from capsnet.errors import InputError

NIFTI, TIFF = (".nii", ".nii.gz"), (".tif", ".tiff")
SCANS = FileKind("pictures or volumes", {*PICTURES.suffixes, *NIFTI}, "experiment=segmentation")
EXACT = *NIFTI, *TIFF, ".png", ".gif", ".bmp"  # in which a mask loses nothing
MILLIMETRES = {"meter": 1000, "micron": 0.001}
COLOUR = 1 << 24  # is added to 0xRRGGBB, so that no colour is taken for a grey level


@dataclass
class Scan:
    values: np.ndarray  # [C,*sides]. A NIfTI's axes point right, forward and up
    spacing: tuple[float, ...]  # in millimetres, or 1 where the file has none
    nifti: Any = None  # its header and affine
    palette: dict[int, int] = field(default_factory=dict)  # each colour's index
    alpha: np.ndarray | None = None

    @property
    def sides(self) -> tuple[int, ...]:
        return self.values.shape[1:]


def read_scan(path: Path, *channels: Path) -> Scan:
    """Any other files are further channels."""
    read = {NIFTI: _nifti, TIFF: _tiff}
    with reading(path):
        scan = next((v for k, v in read.items() if path.name.lower().endswith(k)), _picture)(path)
    if len(scan.sides) not in (2, 3):
        raise InputError(f"{path} has the axes {list(scan.sides)}. Give two or three.")
    if not np.isfinite(scan.values).all():
        raise InputError(f"{path} holds NaN or infinite values. Fill them in.")
    for number, other in enumerate(channels, start=1):
        if (more := read_scan(other)).sides != scan.sides or f"_{number:04}." not in other.name:
            raise InputError(f"Number the channels of {path} from _0000, and give them one size.")
        scan.values = np.concatenate([scan.values, more.values])
    return scan


def encode_mask(values: np.ndarray, like: Scan, name: str, palette: list[int] | None) -> bytes:
    """The file `name` for values [*sides] or colours [*sides,3], in the geometry of `like`."""
    name, file = name.lower(), BytesIO()
    if name.endswith(NIFTI):
        own = orientations.io_orientation(like.nifti.affine)
        shape = np.array([*like.nifti.shape, 1][:3])
        back = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), own)
        values = orientations.apply_orientation(values.reshape(shape[own[:, 0].argsort()]), back)
        values = values.reshape(like.nifti.shape[:3])
        mask = type(like.nifti)(values, like.nifti.affine, like.nifti.header, dtype=values.dtype)
        mask.header["cal_min"] = mask.header["cal_max"] = 0  # the image's window would hide it
        return gzip.compress(mask.to_bytes(), 1, mtime=0) if name.endswith("z") else mask.to_bytes()
    if name.endswith(TIFF):
        kind = "rgb" if values.ndim > len(like.sides) else "minisblack"
        tifffile.imwrite(file, values, photometric=kind, compression="zlib")
    else:
        picture = Image.fromarray(values)
        if palette:
            picture.putpalette(palette)
        picture.save(file, name.rpartition(".")[2], optimize=False)
    return file.getvalue()


def _nifti(path: Path) -> Scan:
    file: Any = nibabel.load(path, mmap=False)
    require_memory(12 * np.prod(file.shape, dtype=float), f"Reading {path}", "Crop it.")
    turn = nibabel.io_orientation(file.affine)
    values = np.asanyarray(file.dataobj).reshape(*[*file.shape, 1][:3], -1)
    values = np.moveaxis(nibabel.apply_orientation(values, turn), 3, 0)
    unit = MILLIMETRES.get(file.header.get_xyzt_units()[0], 1)
    spacing = unit * nibabel.affines.voxel_sizes(file.affine)[turn[:, 0].argsort()]
    kept = np.array(values.shape[1:]) > 1  # a single slice is a picture
    values = values.reshape(len(values), *np.compress(kept, values.shape[1:]))
    return Scan(values, tuple(spacing[kept].round(6).tolist()), file)


def _tiff(path: Path) -> Scan:
    values, axes, extra = tiff_series(path)
    bands = [n + 1 for n, axis in enumerate(axes) if axis in "SC"]
    values = np.moveaxis(values, bands, range(len(bands)))
    values = values.reshape(-1, *[n for n in values.shape[len(bands) :] if n > 1])
    values = values[:-1] if len(values) in (2, 4) and any(extra) else values  # transparency
    return Scan(values, (1.0,) * (values.ndim - 1))


def _picture(path: Path) -> Scan:
    with Image.open(path, formats=formats()) as picture:
        if picture.format in ("GIF", "PNG") and getattr(picture, "is_animated", False):
            raise InputError(f"{path} has several frames. Save a stack as TIFF or NIfTI.")
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith(("I", "F")):
            return Scan(np.asarray(picture)[None], (1.0, 1.0))
        *colours, alpha = np.moveaxis(np.asarray(picture.convert("RGBA")), 2, 0)
        values, palette = np.stack(colours), {}
        if picture.mode == "P":
            used, first = np.unique(indices := np.asarray(picture), return_index=True)
            palette = dict(zip(packed(values).ravel()[first].tolist(), used.tolist(), strict=True))
            if len(palette) < len(used):  # its colours do not tell its indices apart
                return Scan(indices[None], (1.0, 1.0))
    is_grey = (values == values[0]).all()
    return Scan(values[:1] if is_grey else values, (1.0, 1.0), None, palette, alpha)


def packed(colours: np.ndarray) -> np.ndarray:
    """Bytes [3,*sides] as one number each. A grey is its level, as it is in a grey file."""
    red, green, blue = colours.astype(np.int32)
    return np.where((red == green) & (red == blue), red, COLOUR | red << 16 | green << 8 | blue)
