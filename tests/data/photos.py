"""Small folders of made-up photos."""

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def write_photos(root, counts=(12, 12, 12), name="{n:03}.jpg"):
    """Noisy pictures of unequal sizes and proportions, whose class is their colour."""
    random = np.random.default_rng(0)
    for (label, colour), count in zip(COLOURS.items(), counts, strict=False):
        (root / label).mkdir(parents=True)
        for n in range(count):
            pixels = colour + random.integers(-40, 40, (*random.integers(30, 160, 2), 3))
            file = name.format(n=n, label=label, patient=n // 3)
            Image.fromarray(pixels.astype(np.uint8)).save(root / label / file)
    return root
