"""How well a predicted mask matches the true one, by case and class, as MONAI defines it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.utilities import dim_zero_cat

from capsnet.tasks.metrics import Totals

METRICS = "dice", "iou", "hd95"


def overlap(answer: Tensor, truth: Tensor, classes: int, spacing: Sequence[float] = ()) -> Tensor:
    """[J−1,5] for all but the background: `METRICS`, and the true and the predicted pixels.

    A class that the truth lacks has NaN for its metrics. HD95 needs a `spacing`.
    """
    answer, truth = answer.cpu(), truth.cpu()
    pixels = truth, answer, truth[answer == truth]
    true, found, both = (each.flatten().bincount(minlength=classes)[1:].double() for each in pixels)
    distances = torch.full_like(true, torch.nan)
    for label in (true.nonzero()[:, 0] + 1).tolist() if spacing else ():
        distances[label - 1] = hd95((answer == label).numpy(), (truth == label).numpy(), spacing)
    scores = [2 * both / (true + found), both / (true + found - both), distances]
    return torch.column_stack([*(each.where(true > 0, torch.nan) for each in scores), true, found])


def hd95(answer: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """The larger of the two 95th percentiles of the distance from one surface to the other.

    A class that is missed gets the image's diagonal, since leaving it out would flatter the mean.
    MONAI's distance maps take over 20 bytes a voxel, and torchmetrics' are for two axes only.
    """
    from scipy.ndimage import binary_erosion
    from scipy.spatial import KDTree

    if not answer.any():
        return float(np.linalg.norm(np.multiply(truth.shape, spacing)))
    one, other = (np.argwhere(each & ~binary_erosion(each)) * spacing for each in (answer, truth))
    return max(np.percentile(KDTree(a).query(b)[0], 95) for a, b in [(one, other), (other, one)])


@dataclass(frozen=True)
class CaseMetrics:
    rows: list[int]  # of the cases, in their split
    values: Tensor  # [N,J−1,5], from `overlap`

    def means(self) -> dict[str, float]:
        """Over each case's classes, and then over the cases."""
        means = self.values[..., :3].nanmean(dim=1).nanmean(dim=0).tolist()
        found = {name: mean for name, mean in zip(METRICS, means, strict=True) if mean == mean}
        return {"dice": 0.0} | found | {"count": len(self.rows)}

    def table(self, names: Sequence[str]) -> list[list]:
        """A header, and a row for each class but the background."""
        counts, means = (self.values[..., 3] > 0).sum(dim=0), self.values[..., :3].nanmean(dim=0)
        rows = zip(names[1:], counts.tolist(), means.tolist(), strict=True)
        return [["class", "cases", *METRICS], *([name, n, *_cells(x)] for name, n, x in rows)]

    def case_table(self, names: Sequence[str], sources: Sequence[str]) -> list[list]:
        table: list[list] = [["source", "class", *METRICS, "true_pixels", "predicted_pixels"]]
        for row, case in zip(self.rows, self.values.tolist(), strict=True):
            for name, (*scores, true, found) in zip(names[1:], case, strict=True):
                table.append([sources[row], name, *_cells(scores), int(true), int(found)])
        return table


class CaseTotals(Totals):
    """The loss's terms over patches, and the metrics of whole cases, on any number of devices."""

    cases: list[Tensor]  # the bits of float64 values, which MPS could not hold
    width: Tensor

    def __init__(self, names: Sequence[str] = (), sync_on_compute: bool = True) -> None:
        super().__init__(names, sync_on_compute)
        self.by_class: CaseMetrics | None = None  # of the last `take` that had cases
        self.add_state("cases", [], dist_reduce_fx="cat")
        self.add_state("width", torch.tensor(0), dist_reduce_fx="max")

    def count_answers(self, scores: Tensor, labels: Tensor) -> None:
        """Right pixels would mostly count the background."""

    def add(self, row: int, values: Tensor) -> None:
        bits = values.flatten().view(torch.int64)
        self.cases.append(torch.cat([torch.tensor([row]), bits]).to(self.device))
        self.width = torch.full_like(self.width, 1 + len(bits))

    def compute(self) -> dict[str, float]:
        if not int(self.width):
            return {k: v for k, v in super().compute().items() if "accuracy" not in k}
        cases = dim_zero_cat(self.cases).cpu().view(-1, int(self.width))
        cases = cases[cases[:, 0].argsort()]  # so that the sums do not depend on the devices
        values = cases[:, 1:].clone().view(torch.float64).unflatten(1, (-1, 5))
        self.by_class = CaseMetrics(cases[:, 0].tolist(), values)
        return self.by_class.means()

    def take(self) -> dict[str, float]:
        self.cases.append(self.count.new_empty(0))  # every rank must send the same dtype
        return super().take()


def _cells(values: Sequence[float]) -> list[Any]:
    return [value if value == value else None for value in values]
