"""A hyperspectral scene, divided so that no held-out patch shares a pixel with an earlier one."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from capsnet.data.manifest import SPLITS, UNUSED, Manifest
from capsnet.data.readers.scene import patches, read_scene
from capsnet.data.splits import among
from capsnet.data.splitter import divide, numbered
from capsnet.data.user.series import ArrayDataModule
from capsnet.data.windows import Windows
from capsnet.errors import InputError, listed, require_between, require_counts

TEST_FRACTION = 0.35  # of which the margins then take a part
TILE = 3  # patches a side of the squares that large fields are cut into
RANDOM = (
    "This run has a random split of its scene's pixels, in which test patches contain training "
    "pixels. Such figures compare with papers, and say little of new ground."
)


class SceneDataModule(ArrayDataModule):
    """Each labelled pixel is an example: the square of `patch` pixels a side around it."""

    method = "scene"
    pixels: Windows  # every pixel of the scene, row by row
    label_map: np.ndarray  # [H,W]

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        patch: int = 7,
        random_split: float | None = None,
        test_fraction: float = TEST_FRACTION,
        **options: Any,
    ) -> None:
        if test_fraction != TEST_FRACTION or not options.get("folds"):  # whose fold is the test
            options["test_fraction"] = test_fraction
        super().__init__(path, axes=2, **options)
        require_counts(patch=patch)
        if not patch % 2:
            raise InputError(f"data.patch must be odd, so that it has a centre. Try {patch + 1}.")
        if random_split is not None:
            require_between(0.001, 0.99, random_split=random_split)
        by_regions = self.division.folds or test_fraction != TEST_FRACTION
        if self.division.groups is not None or (random_split and by_regions):
            raise InputError(
                "A scene is divided into regions, which data.folds may take in turn, or else by "
                "data.random_split=0.15. Leave the other keys out."
            )
        self.patch, self.random_split = patch, random_split

    @cached_property
    def windows(self) -> Windows:
        name, cube, self.label_map = read_scene(self.path, self.label_files)
        self.patch = self.model_shape[-1] if self.model_shape else self.patch
        self.pixels = patches(name, cube, self.patch)
        if self.random_split and not self.model_shape:
            self.preparation["random_split"] = self.random_split
        self.warnings += [RANDOM] * ("random_split" in self.preparation)
        labelled = self.pixels.select(self.label_map.ravel() > 0)
        ys, xs = labelled.corners.numpy().T
        fields = np.zeros_like(self.label_map)  # each patch of ground that has one class
        for label in np.unique(labels := self.label_map[ys, xs]):
            fields += ndimage.label(self.label_map == label, np.ones((3, 3)))[0]
        tile = TILE * max(self.patch, 5)
        regions = np.stack([labels, fields[ys, xs], ys // tile, xs // tile], axis=1).tolist()
        groups = ["class {} field {} square {},{}".format(*each) for each in regions]
        labelled.rows.label[:], labelled.rows.group[:] = labels.astype(str).tolist(), groups
        return labelled

    def divide(self, examples: Any) -> Manifest:
        rows = self._divide(examples)
        met = among(examples.hashes(), self.inherited, "train").numpy()
        if met.any() and not np.array_equal(met, rows.split == "train"):
            raise InputError(
                "init_from's model was trained on other pixels of this scene, whose patches could "
                "overlap this test. Give this run the data keys of that one."
            )
        return rows

    def _divide(self, examples: Any) -> Manifest:
        rows = examples.rows
        if self.random_split:  # validation comes out of that share, so that no more labels are used
            share, val = self.random_split, self.division.val_fraction
            settings = numbered(rows.label), np.arange(len(rows))
            parts = divide(rows.split, *settings, {"test": 1 - share, "val": val * share})
            return replace(rows, split=parts)
        rows = self.division.apply(examples, self.task, {}, self.notes, "patches")
        used, places = np.sum(rows.split != UNUSED), examples.corners.numpy()
        for later in SPLITS[1:], SPLITS[2:]:
            self._part(rows, places, SPLITS[: -len(later)], later)
        lost = used - np.sum(rows.split != UNUSED)
        self.notes.append(f"Left out, so that no two splits share a pixel: {lost:,} patches")
        if not all(name in rows.split for name in SPLITS):
            raise InputError(f"The scene is too small for regions. Lower data.patch={self.patch}.")
        if small := sorted({*rows.label} - {*rows.of("test").label}, key=int):
            self.notes.append(
                f"Too small to divide, so only trained on: classes {listed(small, 30)}"
            )
        if unseen := sorted({*rows.of("test").label} - {*rows.of("val").label}, key=int):
            self.notes.append(f"Tested, but not in validation: classes {listed(unseen, 30)}")
        return rows

    def _part(self, rows: Manifest, places: np.ndarray, earlier: tuple, later: tuple) -> None:
        """Clear a margin between two sides. The first gives up at most half of a class."""

        def distance_to(splits: tuple) -> np.ndarray:
            free = np.ones(self.label_map.shape, dtype=bool)
            free[tuple(places[np.isin(rows.split, splits)].T)] = False
            return ndimage.distance_transform_cdt(free, "chessboard")[tuple(places.T)]

        distance = distance_to(later)
        for label in {*rows.label}:
            if (own := (rows.label == label) & (rows.split == earlier[-1])).any():
                rows.split[own & (distance < min(self.patch, np.median(distance[own])))] = UNUSED
        rows.split[np.isin(rows.split, later) & (distance_to(earlier) < self.patch)] = UNUSED
