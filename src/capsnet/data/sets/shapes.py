"""A segmentation data set that is drawn on first use, in the layout that users' own can have."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from capsnet.core.files import write_atomically
from capsnet.data.user.segmentation import SegmentationDataModule


class ShapesDataModule(SegmentationDataModule):
    """Discs (1) and squares (2) of any colour, on noise. Only their shape tells them apart."""

    def __init__(self, data_dir: str | Path, path: Any = None, **options: Any) -> None:
        random, folder = np.random.RandomState(0), Path(data_dir).expanduser() / "shapes"
        for number in range(0 if path or (folder / "masks/99.png").exists() else 100):
            mask = np.zeros(random.randint(56, 73, 2), np.uint8)
            image, places = random.normal(60, 20, (*mask.shape, 3)), np.indices(mask.shape).T
            for label, norm in [(1, 2), (2, np.inf)] * 2:
                distances = np.linalg.norm(places - random.randint(8, 56, 2), norm, axis=2).T
                inside = (distances < random.randint(6, 11)) & (mask == 0)
                image[inside], mask[inside] = image[inside] + random.randint(30, 170, 3), label
            for name, values in ("images", image.clip(0, 255)), ("masks", mask):
                Image.fromarray(values.astype(np.uint8)).save(file := BytesIO(), "png")
                write_atomically(folder / name / f"{number:02}.png", file.getvalue())
        super().__init__(path or folder, **options)
