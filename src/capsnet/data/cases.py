"""Whole images with their masks, and the batches that score them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from capsnet.data.batches import EvaluationBatches
from capsnet.data.lazy import Lazy
from capsnet.data.manifest import Manifest


class Case(NamedTuple):
    """A batch of one whole image, which is scored on the grid of its file."""

    images: Tensor  # [1,C,*sides], as the plan prepares it
    labels: Tensor  # uint8 [1,*sides of the file]
    classes: int = 0  # that there are
    spacing: tuple[float, ...] = ()
    source: str = ""
    row: int = 0  # in its split


@dataclass
class Cases(Lazy):
    """Its examples have the shape of a patch. Only training cases are held."""

    rows: Manifest
    shape_of_one: Sequence[int]
    facts: dict[str, Any]  # by source
    read: Callable[[str], Case]
    spacing: Sequence[float] = ()
    held: dict[str, Any] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        volume = sum(math.prod(self.facts[x].extent) for x in self.rows.source)
        return int((4 * self.shape_of_one[0] + 1) * volume / math.prod(self.spacing))

    def select(self, rows: Any) -> "Cases":
        return replace(self, rows=self.rows[np.arange(len(self))[np.asarray(rows)]])

    def to(self, device: torch.device) -> "Cases":
        return self  # only patches and single cases go to a GPU

    def fingerprints(self) -> Tensor:
        return torch.tensor([self.facts[x].fingerprint for x in self.rows.source]).long()


class CaseBatches(EvaluationBatches):
    """One case for each rank at a time. A rank that is left over gets an empty batch."""

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.ranks)

    def __iter__(self) -> Iterator[Any]:
        cases = self.split.images
        for row in range(self.rank, len(self) * self.ranks, self.ranks):
            found = cases.read(cases.rows.source[row]) if row < len(cases) else None
            yield found._replace(row=row) if found else Case(torch.empty(0), torch.empty(0))
