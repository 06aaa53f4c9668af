"""Accuracy and loss terms, summed over images and devices."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchmetrics import Metric

from capsnet.errors import InputError

COUNTS = ("count", "correct", "objects", "found")


def answers_for(scores: Tensor, labels: Tensor) -> Tensor:
    """The K best classes [B,K], in an order that puts each right one in its label's place."""
    answers = scores.topk(labels.shape[1]).indices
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
        answers = scores.topk(labels.shape[1]).indices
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
        if not (count := int(totals["count"])):
            return {}
        lowest, highest, *terms = (total / count for total in totals["sums"].tolist())
        self.extremes = lowest, highest
        results = {"accuracy": int(totals["correct"]) / count, "count": count}
        if (objects := int(totals["objects"])) > count:
            results["object_accuracy"] = int(totals["found"]) / objects
        return results | dict(zip(self.names, terms, strict=True))
