"""A segmentation model on whole cases: its scores, and pictures of where it errs."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from tabulate import tabulate
from torch import Tensor, nn

from capsnet.data.cases import Case
from capsnet.data.plan import resize
from capsnet.inference.sliding import segment
from capsnet.tasks.metric_names import describe_overlap
from capsnet.tasks.overlap import CaseMetrics, overlap

if TYPE_CHECKING:
    from capsnet.analysis.picture import Picture

SHOWN = 6


class Segmented(NamedTuple):
    case: Case
    answer: Tensor  # uint8 [*sides of the file]
    values: Tensor  # from `overlap`

    @classmethod
    def of(cls, model: nn.Module, case: Case, distances: bool = False) -> "Segmented":
        answer = segment(model, case.images[0], case.labels.shape[1:])
        spacing = case.spacing if distances else ()
        return cls(case, answer, overlap(answer, case.labels[0], case.classes, spacing))

    @property
    def dice(self) -> float:
        """With an empty truth, 1 if the answer is empty too, and else 0."""
        dice = float(self.values[:, 0].nanmean())
        return float(not self.answer.any()) if math.isnan(dice) else dice

    @property
    def axis(self) -> int:
        """Of a volume, across its slices: the one with the thickest, or else the fewest."""
        sizes = [
            (-round(x, 1), n) for x, n in zip(self.case.spacing, self.answer.shape, strict=True)
        ]
        return sizes.index(min(sizes))

    def worst_slice(self, axis: int) -> int:
        wrong = self.answer != self.case.labels[0]
        return int(wrong.movedim(axis, 0).flatten(1).sum(dim=1).argmax()) if wrong.ndim > 2 else 0

    def slice(self, axis: int, index: int) -> tuple[Tensor, Tensor, Tensor]:
        """The image [1 or 3,H,W] in 0..1, the truth and the answer."""
        (image,), (truth,), answer = self.case.images, self.case.labels, self.answer
        image = image if len(image) == 3 else image[:1]
        low, high = image.flatten()[:: image.numel() // 10**5 + 1].quantile(
            torch.tensor([0.005, 0.995])
        )
        if answer.ndim > 2:
            place = int((index + 0.5) * image.shape[axis + 1] / answer.shape[axis])
            image = image.select(axis + 1, place)
            truth, answer = truth.select(axis, index), answer.select(axis, index)
        return ((resize(image, truth.shape) - low) / (high - low + 1e-9)).clamp(0, 1), truth, answer

    def aspect(self, axis: int) -> float:
        height, width = (
            x for n, x in enumerate(self.case.spacing) if n != axis or self.answer.ndim < 3
        )
        return height / width


class CaseEvaluation:
    """What `Evaluation` is for a classifier."""

    def __init__(self, model: nn.Module, cases: Iterable[Any], names: Sequence[str]) -> None:
        values = {x.source: Segmented.of(model, x, distances=True).values for x in cases}
        scores = CaseMetrics([*range(len(values))], torch.stack([*values.values()]))
        self.metrics, self.by_class = scores.means, scores.table(names)
        self.by_case = scores.case_table(names, [*values])

    def tables(self) -> dict[str, list[list]]:
        return {"classes.csv": self.by_class, "cases.csv": self.by_case}

    def __str__(self) -> str:
        table = tabulate(
            self.by_class, "firstrow", floatfmt=".4f", missingval="-", disable_numparse=[0]
        )
        return f"{table}\n\n{describe_overlap(self.metrics())} on {self.metrics()['count']:,} cases"


def case_gallery(
    model: nn.Module, cases: Iterable[Any], names: Sequence[str], source: Any, history: Any = None
) -> dict[str, Callable[[], "Picture"]]:
    """How to draw each figure, by name."""
    from capsnet.analysis.figures.curves import learning_curves
    from capsnet.analysis.figures.overlays import overlays

    worst: list[Segmented] = []
    count = 0
    for count, case in enumerate(cases, start=1):  # noqa: B007
        worst = sorted([*worst, Segmented.of(model, case)], key=lambda x: x.dice)[:SHOWN]
    curves = {"learning_curves": partial(learning_curves, history, source)} if history else {}
    return curves | {"overlays": partial(overlays, worst, names, source.describe(count))}
