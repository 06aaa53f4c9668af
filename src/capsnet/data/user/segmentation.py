"""Images with masks. conf/data/segmentation.yaml explains the keys."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from capsnet.core.labels import JOIN
from capsnet.data import plan
from capsnet.data.cases import Case, CaseBatches, Cases, PatchAugmentation, PatchBatches
from capsnet.data.groups import groups_by_key
from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.readers.label_maps import legend, read_mask, spelt
from capsnet.data.readers.pairs import CHANNEL, LAYOUT, Pair, pair_up, stem
from capsnet.data.readers.scans import SCANS, Scan
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError, listed, require_counts, require_one_of, require_positive
from capsnet.tasks.task import SEGMENTATION

SLICE = re.compile(r"(.*\d)[ _.-]+[a-z]*[ _.-]?\d+", re.IGNORECASE)  # patient07_slice12
SAMPLE = 20_000  # pixels of a case, for its statistics


class Facts(NamedTuple):
    pair: Pair
    outline: plan.Outline
    counts: dict[int, int]  # pixels, by their value in the mask
    palette: dict[int, int]
    digest: int  # of the image
    fingerprint: int  # and of both
    nbytes: int = 0  # once it is prepared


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
        files = SCANS.within(self.path) if self.path.is_dir() else ()
        if not (names := [each.relative_to(self.path).as_posix() for each in files]):
            raise InputError(f"{self.path} is no folder of {SCANS.noun}. {LAYOUT}")
        pairs, unscored = pair_up(names)
        self.notes += [f"Left out, as they have no masks: {listed(unscored, 3)}"] * bool(unscored)
        found, faults = {}, []
        for pair in tqdm(pairs, "Reading cases", leave=False, delay=2, disable=None):
            try:
                found[pair.images[0]] = self._facts_of(pair)
            except InputError as error:
                faults.append(str(error))
        if faults:
            more = len(faults) - 10
            raise InputError("\n".join(faults[:10] + [f"{more:,} more are wrong."] * (more > 0)))
        kinds = {_kind(each.outline.shape): source for source, each in found.items()}
        if len(kinds) > 1:
            unlike = (f"{x} is {list(found[x].outline.shape)}" for x in kinds.values())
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
        if self.model_shape and str(self.background).lower() not in self._backgrounds():
            raise InputError("data.background is the model's. Leave it out.")
        labels = [JOIN.join(names[x] for x in names if x in each.counts) for each in facts]
        groups = [m[1] if (m := SLICE.fullmatch(self._name(x))) else x for x in sources]
        if key := self.division.key:
            groups = groups_by_key(key, sources, {}, "")
        groups = groups if key or len({*groups}) >= 3 else sources
        splits, digests = [x.pair.split for x in facts], [x.digest for x in facts]
        return Manifest.of_columns(sources, labels, groups, splits, digests)

    def examples(self, rows: Manifest) -> Any:
        if "manifest" not in vars(self) and not self.model_shape:  # to split, which needs no plan
            return Cases(rows, (1, 1, 1), self.facts, self._case)
        shape = self.model_shape or self._plan()
        spacing, axes = self.preparation["spacing"], range(len(shape) - 1)
        # A mirror would mix up classes such as the left and the right kidney.
        flip = len(self.preparation["names"]) == 2 if self.flip is None else self.flip
        mirror = list(axes) * flip if isinstance(flip, bool) else flip
        if not isinstance(mirror, Sequence) or not all(axis in axes for axis in mirror):
            raise InputError(f"data.flip takes true, false or axes from {[*axes]}, not {flip}.")
        self.augmentation = replace(self.augmentation, mirror=[*{*mirror}], spacing=spacing)
        sized = {x: each._replace(nbytes=self._bytes(each)) for x, each in self.facts.items()}
        return Cases(rows, shape, sized, self._case)

    def class_names(self) -> list[str]:
        super().class_names()  # which refuses a class that training lacks
        return self.preparation["names"]

    def _plan(self) -> list[int]:
        """Add to the preparation what follows from the training cases. Return a patch's shape."""
        trained = [self.facts[source] for source in self.manifest.of("train").source]
        cases, (first, *_) = [each.outline for each in trained], self.preparation["values"]
        usual = plan.median_spacing(cases)
        spacing = _per_axis("spacing", self.spacing, len(usual), require_positive) or usual
        patch = _per_axis("patch", self.patch, len(usual), require_counts)
        patch = patch or plan.patch_for(cases, spacing)
        windows = plan.windows_for(cases, first, self.normalize)
        files = max(len(x.pair.images) * (x.pair.images[0] in self._numbered) for x in trained)
        self.preparation |= {"spacing": spacing, "usual_spacing": usual, "windows": windows}
        self.preparation |= {"channel_files": files}
        share = np.mean([x.counts.get(first, 0) / sum(x.counts.values()) for x in trained])
        self.notes += [
            f"Background: {self.preparation['names'][0]}, which is {share:.1%} of the pixels. "
            "data.background= names another",
            f"Patches at a spacing of {'×'.join(f'{x:.3g}' for x in spacing)}, normalised "
            + ("by the data set's window" if any(windows) else "case by case"),
        ]
        return [len(windows), *patch]

    @cached_property
    def _numbered(self) -> set[str]:
        """The sources that end in a channel's number, which their masks lack."""
        names = ((source, stem(each.pair.mask)) for source, each in self.facts.items())
        return {x for x, mask in names if (m := CHANNEL.search(stem(x))) and m[0] not in mask}

    def _name(self, source: str) -> str:
        return CHANNEL.sub("", stem(source)) if source in self._numbered else stem(source)

    def _backgrounds(self) -> list[str]:
        value, name = self.preparation["values"][0], self.preparation["names"][0]
        return ["none", spelt(value), name.lower(), str(self.preparation.get("indices", [""])[0])]

    def _bytes(self, facts: Facts) -> int:
        channels, *sides = facts.outline.shape
        ratio = math.prod(facts.outline.spacing) / math.prod(self.preparation["spacing"])
        return int((4 * channels + 1) * ratio * math.prod(sides))

    def _read(self, pair: Pair) -> tuple[Scan, Scan]:
        image = plan.read_image([self.path / each for each in pair.images])
        return image, read_mask(self.path / pair.mask, image)

    def _facts_of(self, pair: Pair) -> Facts:
        image, mask = self._read(pair)
        values, labels = (np.ascontiguousarray(each.values) for each in (image, mask))
        counts = dict(
            zip(*(x.tolist() for x in np.unique(labels, return_counts=True)), strict=True)
        )
        some = np.random.RandomState(0).randint(labels.size, size=min(labels.size, SAMPLE))
        sample = values.reshape(len(values), -1)[:, some].astype(np.float32)
        outline = plan.Outline(values.shape, image.spacing, sample, labels.ravel()[some])
        # Two patients' blank slices are no copies of each other.
        digest = digest_of(values if np.ptp(sample) else pair.images[0].encode(errors="replace"))
        return Facts(pair, outline, counts, mask.palette, digest, digest ^ digest_of(labels))

    def _case(self, source: str) -> Case:
        image, mask = self._read(self.facts[source].pair)
        labels = torch.zeros(mask.values.shape, dtype=torch.uint8)
        for number, value in enumerate(self.preparation["values"]):
            labels.numpy()[mask.values == value] = number
        prepared = plan.prepare(image, self.preparation, source)[None]
        spacing = plan.spacing_of(image, self.preparation)
        return Case(prepared, labels, len(self.preparation["values"]), spacing, source)


def _kind(shape: Sequence[int]) -> tuple[int, int]:
    """Grey and colour pictures can be mixed."""
    return len(shape), 1 if (len(shape), shape[0]) == (3, 3) else shape[0]


def _per_axis(key: str, value: Any, axes: int, require: Any) -> list[Any]:
    values = (
        list(value) if isinstance(value, list | tuple) else [value] * axes * (value is not None)
    )
    if value is not None and len(values) != axes:
        raise InputError(f"data.{key} takes one number, or one for each of {axes} axes: {value}.")
    for each in values:
        require(**{f"data.{key}": each})
    return values
