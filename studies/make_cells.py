"""Write printed digits as they are cut from a sudoku, as FOLDER/DIGIT/FONT_n.png.

    python studies/make_cells.py cells /usr/share/fonts/truetype/lato/Lato-Regular.ttf
    capsnet-evaluate data=folder data.path=cells

Each cut misses its cell a little, so it holds parts of the grid. Half are clean, as from a screen.
The rest are tilted, blurred and grainy, as from a camera. No page is bent or in shadow.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

CELL = 160  # pixels, as drawn
SIDES = 28, 100  # pixels, as written
MISS = 0.1  # of a cell: how far each side of a cut may lie from its grid line


def page(digit: int, font_file: Path, random: np.random.Generator) -> Image.Image:
    """Three by three cells, with the digit in the middle one. Every third line is thick."""
    picture = Image.new("L", (3 * CELL, 3 * CELL), 255)
    draw, thin = ImageDraw.Draw(picture), random.uniform(0.01, 0.03) * CELL
    for axis, first in enumerate(random.integers(3, size=2)):
        for line in range(4):
            ends = np.array([[line * CELL, 0], [line * CELL, 3 * CELL]])[:, :: 1 - 2 * axis]
            width = thin * (random.uniform(2, 3) if line % 3 == first else 1)
            draw.line(ends.flatten().tolist(), 0, round(width))
    font = ImageFont.truetype(font_file, random.uniform(0.6, 0.95) * CELL)
    for cell in np.ndindex(3, 3):
        if cell == (1, 1) or random.random() < 0.4:
            text = str(digit if cell == (1, 1) else random.integers(1, 10))
            middle = np.reshape(font.getbbox(text), (2, 2)).mean(axis=0)
            place = CELL * (np.add(cell, 0.5) + random.uniform(-0.04, 0.04, 2)) - middle
            draw.text(place.tolist(), text, 0, font)
    return picture


def cut(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    box = CELL * (np.array([1, 1, 2, 2]) + random.uniform(-MISS, MISS, 4))
    size = ((box[2:] - box[:2]) * random.uniform(*SIDES) / CELL).round().astype(int).tolist()
    if random.random() < 0.5:
        return picture.resize(size, Image.Resampling.HAMMING, box.tolist())
    picture = picture.rotate(random.uniform(-3, 3), Image.Resampling.BILINEAR)
    picture = picture.filter(ImageFilter.GaussianBlur(random.uniform(0.005, 0.02) * CELL))
    pixels = np.asarray(picture.resize(size, Image.Resampling.HAMMING, box.tolist())) / 255
    ink, paper = random.uniform(10, 80), random.uniform(160, 250)
    pixels = ink + (paper - ink) * pixels + random.normal(0, random.uniform(1, 5), pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("fonts", type=Path, nargs="+", help=".ttf or .otf files")
    parser.add_argument("--each", type=int, default=5, help="pictures of each digit in each font")
    arguments = parser.parse_args()
    for font in arguments.fonts:
        random = np.random.default_rng(zlib.crc32(font.name.encode()))
        for digit, number in np.ndindex(10, arguments.each):
            path = arguments.folder / str(digit) / f"{font.stem}_{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            cut(page(digit, font, random), random).save(path)
    print(f"Wrote {10 * arguments.each * len(arguments.fonts):,} pictures to {arguments.folder}")


if __name__ == "__main__":
    main()
