"""Images with masks. conf/data/segmentation.yaml explains the keys."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from capsnet.core.labels import JOIN
from capsnet.data import plan
from capsnet.data.batches import Case, CaseBatches
from capsnet.data.groups import groups_by_key
from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.patches import Cases, PatchAugmentation, PatchBatches
from capsnet.data.readers.label_maps import counts_of, legend, read_pair, spelt
from capsnet.data.readers.pairs import Pair, pair_up
from capsnet.data.user.datamodule import UserDataModule, refuse
from capsnet.errors import InputError, listed, require_one_of
from capsnet.tasks.task import SEGMENTATION

SAMPLE = 20_000  # pixels of a case, for its statistics


class Facts:
    """What is kept of a case from its first reading."""

    def __init__(self, folder: Path, pair: Pair) -> None:
        image, mask = read_pair(folder, pair)
        values, labels = (np.ascontiguousarray(each.values) for each in (image, mask))
        self.pair, self.palette, self.shape = pair, mask.palette, values.shape
        self.spacing, self.extent = image.spacing, np.multiply(image.sides, image.spacing)
        some = np.random.RandomState(0).randint(labels.size, size=min(labels.size, SAMPLE))
        self.sample = values.reshape(len(values), -1)[:, some].astype(np.float32)
        self.classes, self.counts = labels.ravel()[some], counts_of(labels)
        # Two patients' blank slices are no copies of each other.
        self.digest = digest_of(values if np.ptp(self.sample) else ascii(pair.mask).encode())
        self.fingerprint = self.digest ^ digest_of(labels)


class SegmentationDataModule(UserDataModule):
    """A case is an image and its mask. The manifest's labels are the classes that it has."""

    is_lazy, method, tasks = True, "masks", (SEGMENTATION.name,)
    task, augmentation = SEGMENTATION, PatchAugmentation(shift=0)
    training_batches, evaluation_batches = PatchBatches, CaseBatches

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        background: int | str | None = None,
        patch: int | Sequence[int] | None = None,
        spacing: float | Sequence[float] | None = None,
        normalize: str | None = None,
        flip: bool | Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        require_one_of([None, "case", "dataset"], "data.normalize", normalize)
        if self.image_size or self.channels or self.pixel_range or self.label_files:
            raise InputError("Images keep their size, channels and units, and masks label them.")
        self.background, self.patch, self.spacing = background, patch, spacing
        self.normalize, self.flip = normalize, flip

    @cached_property
    def facts(self) -> dict[str, Facts]:
        found, faults = {}, []
        for pair in tqdm(pair_up(self.path, self.notes), "Reading", leave=False, disable=None):
            try:
                found[pair.images[0]] = Facts(self.path, pair)
            except InputError as error:
                faults.append(str(error))
        refuse(faults)
        shapes = {(len(x.shape), *x.shape[:1]): x for x in found.values()}
        if len(shapes) > 1 and {*shapes} != {(3, 1), (3, 3)}:  # grey and colour can be mixed
            unlike = (f"{x.pair.images[0]} is {list(x.shape)}" for x in shapes.values())
            raise InputError(f"The images differ in axes or channels: {listed(unlike)}.")
        return found

    def find(self) -> Manifest:
        facts, sources = self.facts.values(), list(self.facts)
        counts = {each.pair.mask: each.counts for each in facts}
        if not self.model_shape:
            palettes = [each.palette for each in facts]
            self.preparation |= legend(counts, palettes, self.background, self.path)
        names = dict(zip(self.preparation["values"], self.preparation["names"], strict=True))
        for mask, pixels in counts.items():
            if unknown := sorted(pixels.keys() - names.keys()):
                new, known = (listed(map(spelt, each), 20) for each in (unknown, names))
                raise InputError(f"{mask} has the values {new}, and the model knows {known}.")
        labels = [JOIN.join(names[x] for x in names if x in each.counts) for each in facts]
        groups = [each.pair.group for each in facts]
        if len({x.pair.group for x in facts if x.pair.split == "train"}) < 2:
            groups = sources  # the slices of a single stack have to be parted
        groups = groups_by_key(key, sources, {}, "") if (key := self.division.key) else groups
        splits, digests = [x.pair.split for x in facts], [x.digest for x in facts]
        return Manifest.of_columns(sources, labels, groups, splits, digests)

    def examples(self, rows: Manifest) -> Any:
        if "manifest" not in vars(self) and not self.model_shape:  # to split, which needs no plan
            return Cases(rows, (1, 1, 1), self.facts, self.case)
        axes = range(len(shape := self.model_shape or self._plan()) - 1)
        # A mirror would mix up classes such as the left and the right kidney.
        flip = len(self.preparation["names"]) == 2 if self.flip is None else self.flip
        mirror = list(axes) * flip if isinstance(flip, bool) else flip
        if not isinstance(mirror, Sequence) or not all(axis in axes for axis in mirror):
            raise InputError(f"data.flip takes true, false or axes from {[*axes]}, not {flip}.")
        self.augmentation = replace(self.augmentation, mirror=[*{*mirror}])
        return Cases(rows, shape, self.facts, self.case, self.preparation["spacing"])

    def case(self, source: str) -> Case:
        image, mask = read_pair(self.path, self.facts[source].pair)
        labels = torch.zeros(mask.values.shape, dtype=torch.uint8)
        for number, value in enumerate(values := self.preparation["values"]):
            labels.numpy()[mask.values == value] = number
        prepared = plan.prepare(image, self.preparation, source)[None]
        return Case(prepared, labels, len(values), image.spacing, source)

    def _plan(self) -> list[int]:
        """Add to the preparation what follows from the training cases. Return a patch's shape."""
        cases = [self.facts[source] for source in self.manifest.of("train").source]
        usual = np.median([each.spacing for each in cases], axis=0).tolist()
        spacing = _per_axis("spacing", self.spacing, len(usual)) or usual
        sides = (np.array([each.extent for each in cases]) / spacing).round()
        patch = _per_axis("patch", self.patch, len(usual))
        inside = np.concatenate([each.classes != self.preparation["values"][0] for each in cases])
        channels = range(max(each.shape[0] for each in cases))
        samples = ([x.sample[n % len(x.sample)] for x in cases] for n in channels)
        windows = [plan.window_for(each, inside, self.normalize) for each in samples]
        files = max(len(x.pair.images) * x.pair.is_numbered for x in cases)
        self.preparation |= {"spacing": spacing, "usual_spacing": usual, "windows": windows}
        self.preparation |= {"channel_files": files}
        self.notes += [
            f"Background: {self.preparation['names'][0]}, about {1 - inside.mean():.0%} of the "
            "pixels. data.background= names another",
            f"Patches at a spacing of {'×'.join(f'{x:.3g}' for x in spacing)}, normalised "
            + ("by the data set's window" if any(windows) else "case by case"),
        ]
        return [len(windows), *(patch or plan.patch_for(sides, spacing))]


def _per_axis(key: str, value: Any, axes: int) -> list[Any]:
    if value is not None and not (np.shape(value) in [(), (axes,)] and np.min(value) > 0):
        raise InputError(f"data.{key} takes a number above 0, or one for each of {axes} axes.")
    return [] if value is None else np.broadcast_to(value, axes).tolist()
