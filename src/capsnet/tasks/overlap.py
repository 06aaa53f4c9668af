"""How well a predicted mask matches the true one, by case and class, as MONAI defines it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree
from torch import Tensor
from torchmetrics.utilities import dim_zero_cat

from capsnet.tasks.metrics import Totals

METRICS = "dice", "iou", "hd95"


def overlap(answer: Tensor, truth: Tensor, classes: int, spacing: Sequence[float] = ()) -> Tensor:
    """[J−1,5]: `METRICS`, or NaN if the truth lacks the class, and the true and found pixels."""
    pixels = (truth := truth.cpu()), answer, truth[answer == truth]
    true, found, both = (each.flatten().bincount(minlength=classes)[1:].double() for each in pixels)
    distances = torch.full_like(true, torch.nan)
    for label in (true.nonzero()[:, 0] + 1).tolist() if spacing else ():
        distances[label - 1] = hd95((answer == label).numpy(), (truth == label).numpy(), spacing)
    scores = [2 * both / (true + found), both / (true + found - both), distances]
    return torch.column_stack([*(each.where(true > 0, torch.nan) for each in scores), true, found])


def hd95(answer: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """MONAI's, without its distance maps of over 20 bytes a voxel."""
    if not answer.any():  # the image's diagonal, since leaving a miss out would flatter the mean
        return float(np.linalg.norm(np.multiply(truth.shape, spacing)))
    one, other = (np.argwhere(each & ~binary_erosion(each)) * spacing for each in (answer, truth))
    return max(np.percentile(KDTree(a).query(b)[0], 95) for a, b in [(one, other), (other, one)])


class CaseMetrics(NamedTuple):
    values: Tensor  # [N,J−1,5], from `overlap`

    def means(self) -> dict[str, float]:
        """Over each case's classes, and then over the cases."""
        means = self.values[..., :3].nanmean(dim=1).nanmean(dim=0).tolist()
        found = {name: mean for name, mean in zip(METRICS, means, strict=True) if mean == mean}
        return {"dice": 0.0} | found | {"count": len(self.values)}

    def table(self, names: Sequence[str]) -> list[list]:
        """A header, and a row for each class but the background."""
        counts, means = (self.values[..., 3] > 0).sum(dim=0), self.values[..., :3].nanmean(dim=0)
        rows = zip(names[1:], counts.tolist(), means.tolist(), strict=True)
        return [["class", "cases", *METRICS], *([name, n, *_cells(x)] for name, n, x in rows)]

    def case_table(self, names: Sequence[str], sources: Sequence[str]) -> list[list]:
        table: list[list] = [["source", "class", *METRICS, "true_pixels", "predicted_pixels"]]
        for source, case in zip(sources, self.values.tolist(), strict=False):
            for name, (*scores, true, found) in zip(names[1:], case, strict=True):
                table.append([source, name, *_cells(scores), int(true), int(found)])
        return table


class CaseTotals(Totals):
    """The loss's terms over patches, and the metrics of whole cases, on any number of devices."""

    cases: list[Tensor]  # a case's row, and the bits of float64 values, which MPS could not hold

    def __init__(self, names: Sequence[str] = (), sync_on_compute: bool = True) -> None:
        super().__init__(names, sync_on_compute)
        self.add_state("cases", [], dist_reduce_fx="cat")

    def add(self, row: int, values: Tensor) -> None:
        bits = torch.nn.functional.pad(values.view(torch.int64), [1, 0], value=row)
        self.cases.append(bits.to(self.device))

    def compute(self) -> dict[str, float]:
        if not len(cases := dim_zero_cat(self.cases).cpu()):
            return {k: v for k, v in super().compute().items() if "accuracy" not in k}
        values = cases[cases[:, 0].argsort(stable=True), 1:].view(torch.float64)
        self.by_class = CaseMetrics(values.view(len(cases[:, 0].unique()), -1, 5))
        return self.by_class.means()

    def take(self) -> dict[str, float]:
        self.cases.append(self.count.new_empty(0, 6))  # every rank must send the same dtype
        return super().take()


def _cells(values: Sequence[float]) -> list[Any]:
    return [value if value == value else None for value in values]
