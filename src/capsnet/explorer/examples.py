"""Labelled images to pick from, and to look for mistakes in."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from capsnet.analysis.source import Source
from capsnet.data import ImageDataModule, SampleDataModule, Split
from capsnet.explorer.messages import Json, encode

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
        """[N,K]"""
        return self.split.labels.view(len(self), -1)

    @property
    def are_bundled(self) -> bool:
        return type(self.data) is SampleDataModule

    def card(self, row: int) -> Json:
        """What the page shows of one image in a list."""
        return {
            "row": row,
            "image": encode(self.split.images[row], THUMBNAIL),
            "truth": " + ".join(self.class_names[label] for label in self.labels[row]),
            "file": self.files[row] if self.files else None,
        }
