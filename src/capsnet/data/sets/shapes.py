"""A segmentation data set that is drawn on first use, in the layout that users' own can have."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from capsnet.core.files import move
from capsnet.data.user.segmentation import SegmentationDataModule


class ShapesDataModule(SegmentationDataModule):
    """Discs (1) and squares (2) of any colour, on noise. Only their shape tells them apart."""

    def __init__(self, path: str | Path, **options: Any) -> None:
        if not (path := Path(path).expanduser()).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draw_shapes(Path(scratch, "all"))
                move(Path(scratch, "all"), path)
        super().__init__(path, **options)


def draw_shapes(folder: Path, count: int = 100) -> None:
    random = np.random.RandomState(0)
    for number in range(count):
        size = tuple(random.randint(56, 73, 2).tolist())
        image, mask = Image.new("RGB", size, (60, 60, 60)), Image.new("L", size)
        for label in 1, 2, random.randint(1, 3):
            x, y, radius = *random.randint(10, np.array(size) - 10).tolist(), random.randint(6, 11)
            for picture, fill in (image, tuple(random.randint(90, 230, 3).tolist())), (mask, label):
                pen, box = ImageDraw.Draw(picture), (x - radius, y - radius, x + radius, y + radius)
                (pen.ellipse if label == 1 else pen.rectangle)(box, fill)
        noisy = random.normal(np.asarray(image), 20).clip(0, 255).astype(np.uint8)
        for name, picture in ("images", Image.fromarray(noisy)), ("masks", mask):
            (folder / name).mkdir(parents=True, exist_ok=True)
            picture.save(folder / name / f"{number:03}.png")
