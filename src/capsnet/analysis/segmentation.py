"""A segmentation model on whole cases: its scores, and the slices that show where it errs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from tabulate import tabulate
from torch import nn

from capsnet.data.plan import resize
from capsnet.inference.sliding import segment
from capsnet.tasks.metric_names import OVERLAP, describe
from capsnet.tasks.overlap import CaseMetrics, overlap


class Segmented:
    """A `Case`, and a model's answer to it."""

    def __init__(self, model: nn.Module, case: Any, distances: bool = False) -> None:
        (self.image,), (self.truth,), classes, self.spacing, self.source, _ = case
        self.answer = segment(model, self.image, self.truth.shape)
        self.values = overlap(self.answer, self.truth, classes, self.spacing if distances else ())
        # With an empty truth, only an empty answer is right.
        self.dice = float(self.values[:, 0].nanmean().nan_to_num(float(not self.answer.any())))

    def slice(self, axis: int | None = None, index: int | None = None) -> dict[str, Any]:
        """By default across the thickest slices, or else the fewest, the one with most errors."""
        image = self.image[: 3 if len(self.image) == 3 else 1]
        truth, answer = (x.view(-1, *x.shape[-2:]) for x in (self.truth, self.answer))
        low, high = np.percentile(image.flatten()[:: image.numel() // 10**5 + 1], [0.5, 99.5])
        spacing = [*self.spacing] if self.truth.ndim > 2 else [np.inf, *self.spacing]
        if axis is None:
            axis = min(range(3), key=lambda n: (-round(spacing[n], 1), truth.shape[n]))
        wrong = (answer != truth).movedim(axis, 0).flatten(1).count_nonzero(dim=1)
        index = int(wrong.argmax()) if index is None else min(index, len(wrong) - 1)
        image = image if image.ndim > 3 else image[:, None]
        image = image.select(axis + 1, int((index + 0.5) * image.shape[axis + 1] / len(wrong)))
        truth, answer = truth.select(axis, index), answer.select(axis, index)
        image = ((resize(image, truth.shape) - low) / (high - low + 1e-9)).clamp(0, 1)
        height, width = np.delete(spacing, axis)
        where = {"axis": axis, "index": index, "count": len(wrong), "aspect": height / width}
        return {"image": image, "truth": truth[None], "answer": answer[None], **where}


class CaseEvaluation:
    """What `Evaluation` is for a classifier."""

    def __init__(self, model: nn.Module, cases: Iterable[Any], names: Sequence[str]) -> None:
        values = {x.source: Segmented(model, x, distances=True).values for x in cases}
        scores = CaseMetrics(torch.stack([*values.values()]))
        self.metrics, self.tables = scores.means, {"classes": scores.table(names)}
        self.tables["cases"] = scores.case_table(names, [*values])

    def __str__(self) -> str:
        (header, *rows), means = self.tables["classes"], self.metrics()
        table = tabulate(rows, header, floatfmt=".4f", missingval="-", disable_numparse=[0])
        return f"{table}\n\n{describe(means, names=OVERLAP)} on {means['count']:,} cases"
