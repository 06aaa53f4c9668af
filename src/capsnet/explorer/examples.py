"""Labelled images to pick from, and to look for mistakes in."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from capsnet.analysis.observations import classes_of
from capsnet.analysis.source import Source
from capsnet.core.labels import is_multilabel
from capsnet.data import ImageDataModule, SampleDataModule, Split
from capsnet.explorer.messages import Json, encode
from capsnet.inference.drawing import as_pictures

THUMBNAIL = 96  # pixels


@dataclass(frozen=True, eq=False)
class Examples:
    split: Split
    class_names: Sequence[str]
    source: Source
    data: ImageDataModule  # that they are from
    files: Sequence[str] = ()  # or rows, within their data set
    seen: int = 0  # how many the model was trained on, or for a test also validated

    @classmethod
    def bundled(cls) -> "Examples":
        data = SampleDataModule()
        return cls(data.splits.val, data.splits.class_names, Source("val"), data)

    def __len__(self) -> int:
        return len(self.split)

    @property
    def labels(self) -> Tensor:
        """[N,K], or for multi-label a bool [N,J]."""
        return self.split.labels.view(len(self), -1)

    @property
    def are_bundled(self) -> bool:
        return type(self.data) is SampleDataModule

    def rows_of(self, label: int) -> Tensor:
        has = self.labels[:, label, None] if is_multilabel(self.labels) else self.labels == label
        return has.any(dim=1).nonzero()[:, 0]

    def picture(self, row: int, longest: int) -> Json:
        picture = as_pictures(self.split.images[row, None], self.source.input, longest)[0]
        return encode(picture, longest)

    def card(self, row: int) -> Json:
        """What the page shows of one image in a list."""
        return {
            "row": row,
            "image": self.picture(row, THUMBNAIL),
            "truth": " + ".join(self.class_names[j] for j in classes_of(self.labels[row])),
            "file": self.files[row] if self.files else None,
        }
