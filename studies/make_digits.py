"""Write pictures of none to three MNIST digits, with a 0 or 1 for each class, as an .npz.

    python studies/make_digits.py digits.npz
    python src/train.py experiment=arrays data.path=digits.npz

Each split draws on the same split of MNIST alone. With --single, the training and validation
pictures hold at most one digit, and the test pictures two or three.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from capsnet.data import MNISTDataModule

SIDE, DIGIT, SPECKS = 56, 28, 20
APART = 18  # pixels along one axis at least. A digit's ink spans 20, so neighbours may touch
SIZES = {"train": 24_000, "val": 2_000, "test": 5_000}


def corners(count: int, random: np.random.Generator) -> np.ndarray:
    while True:
        places = random.integers(SIDE - DIGIT + 1, size=(count, 2))
        distances = np.abs(places[:, None] - places).max(axis=2)
        if (distances[np.triu_indices(count, 1)] >= APART).all():
            return places


def compose(
    digits: np.ndarray, labels: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A picture for each count, of so many digits, and its classes. A class may come twice."""
    pictures = np.zeros((len(counts), SIDE, SIDE), np.uint8)
    present = np.zeros((len(counts), 10), np.uint8)
    for picture, classes, count in zip(pictures, present, counts, strict=True):
        # Without specks, the empty pictures would be copies, which are kept to one split.
        picture.flat[random.integers(SIDE * SIDE, size=SPECKS)] = random.integers(256, size=SPECKS)
        for top, left in corners(count, random):
            row, box = random.integers(len(digits)), picture[top:, left:][:DIGIT, :DIGIT]
            np.maximum(box, digits[row], out=box)
            classes[labels[row]] = 1
    return pictures, present


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--single", action="store_true", help="train on one digit, test on several")
    parser.add_argument("--data-dir", default=os.environ.get("CAPSNET_DATA_DIR", "data"))
    arguments = parser.parse_args()
    mnist, random = MNISTDataModule(arguments.data_dir).splits, np.random.default_rng(0)
    arrays = {}
    for name, size in SIZES.items():
        choices = [0, 1, 2, 3]
        if arguments.single:  # an empty picture is as common as each class
            choices = [2, 3] if name == "test" else [0] + [1] * 10
        split, counts = getattr(mnist, name), random.choice(choices, size)
        made = compose(split.images[:, 0].numpy(), split.labels.numpy(), counts, random)
        arrays[f"x_{name}"], arrays[f"y_{name}"] = made
    np.savez_compressed(arguments.file, **arrays)
    print(f"Wrote {sum(SIZES.values()):,} pictures to {arguments.file}")


if __name__ == "__main__":
    main()
