"""Accuracy, loss terms and the metrics by class, summed over images and devices."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchmetrics import Metric
from torchmetrics.functional.classification import multilabel_stat_scores
from torchmetrics.utilities import dim_zero_cat

from capsnet.errors import InputError
from capsnet.tasks.class_metrics import ClassMetrics, auroc_by_class

COUNTS = ("count", "correct", "objects", "found")
LISTS = {"stats": torch.int64, "scores": torch.float32, "labels": torch.int64}


def best_classes(scores: Tensor, count: int) -> Tensor:
    """Of classes that tie, the first wins, as in `argmax`. `topk` leaves that to the device."""
    return scores.argsort(dim=1, descending=True, stable=True)[:, :count]


def answers_for(scores: Tensor, labels: Tensor) -> Tensor:
    """The K best classes [B,K], in an order that puts each right one in its label's place."""
    answers = best_classes(scores, labels.shape[1])
    matches = labels[:, :, None] == answers[:, None]  # [B,K,K]
    missed, right = ~matches.any(dim=2), matches.any(dim=1)
    # An image has as many missed labels as wrong answers, so these pair up in order.
    wrong_first = answers.gather(1, right.int().argsort(dim=1, stable=True))
    return wrong_first.gather(1, (missed.cumsum(dim=1) - 1).clamp(min=0)).where(missed, labels)


class Totals(Metric):
    """The accuracy, the image count, and the mean per image of each of the loss's terms.

    An image is right when its K highest scores are its K labels. With K over 1, `object_accuracy`
    is the fraction of labels among them. Updates never wait for the device.

    Args:
        names: The terms to expect. Any other joins them when it first comes.
    """

    full_state_update = False
    count: Tensor
    correct: Tensor
    objects: Tensor
    found: Tensor
    sums: Tensor  # of each image's lowest and highest score, and then of the terms

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(compute_with_cache=False)
        self.names = list(names)
        self.extremes: tuple[float, float] | None = None  # those two means, as last taken
        for name in COUNTS:
            self.add_state(name, torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("sums", torch.zeros(2), dist_reduce_fx="sum")

    @torch.no_grad()
    def update(self, scores: Tensor, labels: Tensor, means: Mapping[str, Tensor]) -> None:
        """Add a batch's scores [B,J], labels [B,K] and mean terms. An empty batch adds nothing."""
        if not isinstance(means, Mapping):
            raise InputError('A loss must return its terms by name, as {"loss": tensor, ...}.')
        self.names += [name for name in means if name not in self.names]
        self.sums = pad(self.sums, [0, 2 + len(self.names) - len(self.sums)])
        if not len(labels):
            return
        answers = best_classes(scores, labels.shape[1])
        found = (labels[:, :, None] == answers[:, None]).any(dim=2)
        # Not in place, since a state may have been made in inference mode.
        self.correct = self.correct + found.all(dim=1).sum()
        self.found = self.found + found.sum()
        self.objects = self.objects + labels.numel()
        self.count = self.count + len(labels)
        values = [scores.amin(dim=1).mean(), scores.amax(dim=1).mean()]
        for term in (means.get(name, 0) for name in self.names):
            values.append(term if isinstance(term, Tensor) else scores.new_full((), term))
        self.sums = self.sums + len(labels) * torch.stack(values).to(self.sums)

    def compute(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in (*COUNTS, "sums")}

    def take(self) -> dict[str, float]:
        """The results over all devices since the last call, if any. Every rank must call this."""
        self.update(torch.empty(0), torch.empty(0), {})  # this rank may have had no image
        totals = self.compute()
        self.reset()
        return self._results(totals)

    def _results(self, totals: Mapping[str, Tensor]) -> dict[str, float]:
        if not (count := int(totals["count"])):
            return {}
        lowest, highest, *terms = (total / count for total in totals["sums"].tolist())
        self.extremes = lowest, highest
        results = {"accuracy": int(totals["correct"]) / count, "count": count}
        if (objects := int(totals["objects"])) > count:
            results["object_accuracy"] = int(totals["found"]) / objects
        return results | dict(zip(self.names, terms, strict=True))


class ClassTotals(Totals):
    """Also `macro_f1`, `balanced_accuracy` and `auroc`, and what they are the means of.

    AUROC keeps every score until `take`. So it is left out for K over 1, where a test set can
    pair its images by the million.
    """

    classes: Tensor
    # These are flat, since a rank that has had no image does not know J.
    stats: list[Tensor]  # [J,5]: true and false positives, true and false negatives, and support
    scores: list[Tensor]
    labels: list[Tensor]

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.by_class: ClassMetrics | None = None  # as last taken
        self.add_state("classes", torch.tensor(0), dist_reduce_fx="max")
        for name in LISTS:
            self.add_state(name, [], dist_reduce_fx="cat")

    @torch.no_grad()
    def update(self, scores: Tensor, labels: Tensor, means: Mapping[str, Tensor]) -> None:
        super().update(scores, labels, means)
        if not len(labels):
            return
        classes = torch.arange(scores.shape[1], device=scores.device)
        answered, present = (
            (each[:, :, None] == classes).any(dim=1).long()
            for each in (best_classes(scores, labels.shape[1]), labels)
        )
        stats = multilabel_stat_scores(
            answered, present, len(classes), average=None, validate_args=False
        )
        self.stats = [sum(self.stats, stats.flatten())]
        self.classes = torch.full_like(self.classes, len(classes))
        if labels.shape[1] == 1:  # copies, since a CUDA graph writes over its outputs
            self.scores.append(scores.to(LISTS["scores"], copy=True).flatten())
            self.labels.append(labels.to(LISTS["labels"], copy=True).flatten())

    def compute(self) -> dict[str, Tensor]:
        lists = {name: dim_zero_cat(getattr(self, name)) for name in LISTS}
        return super().compute() | lists | {"classes": self.classes}

    def take(self) -> dict[str, float]:
        # Ranks must send the same dtypes, and torchmetrics sends floats for an empty list.
        for name, dtype in LISTS.items():
            getattr(self, name).append(self.count.new_empty(0, dtype=dtype))
        return super().take()

    def _results(self, totals: Mapping[str, Tensor]) -> dict[str, float]:
        if not (classes := int(totals["classes"])):
            return {}
        hits, wrong, _, _, present = totals["stats"].cpu().view(-1, classes, 5).sum(dim=0).T
        scores, labels = totals["scores"].cpu().view(-1, classes), totals["labels"].cpu().view(-1)
        auroc = auroc_by_class(scores, labels)  # undefined if none were kept
        self.by_class = ClassMetrics(
            hits.tolist(), present.tolist(), (hits + wrong).tolist(), auroc
        )
        return super()._results(totals) | self.by_class.means()


def totals_by_stage(names: Sequence[str]) -> dict[str, Totals]:
    """Training is logged every few batches, which is too few images for the metrics by class."""
    return {"train": Totals(names), "val": ClassTotals(names), "test": ClassTotals(names)}
