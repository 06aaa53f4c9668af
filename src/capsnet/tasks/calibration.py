"""From a model's scores to probabilities, by a map that is fitted on validation images.

A probability is the softmax over the classes of a·s + b·log s − c·log(1 − s), for a score s. With b
alone that is temperature scaling (Guo et al., 2017), and with b and c beta calibration (Kull et
al., 2017). No weight is negative, so the answers stay the same.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from capsnet.tasks.answers import are_right, best_classes

BINS = 15  # of equal width, as Guo et al. measure the error
UNSURE = 0.05  # the share of right validation answers that are called unsure
LOW_SCORE = 0.8  # unsure for want of a calibration: the margin loss aims at 0.9
MOST_SCORES = 2**20  # in a fit, which has three unknowns and runs after every validation


@dataclass(frozen=True)
class Calibration:
    weights: list[float]  # a, b and c
    unsure_below: float  # a probability
    images: int  # that it was fitted on

    def probabilities(self, scores: Tensor, objects: int = 1) -> Tensor:
        """The chance that each class is in the image: [B,J] from scores [B,J].

        With several objects, each answer competes only with the classes that are no answer.
        """
        logits = _logits(scores, self.weights)
        ranked = logits.sort(dim=1, descending=True).values
        others = ranked[:, objects:].logsumexp(dim=1, keepdim=True)
        rivals = logits.maximum(ranked[:, objects - 1 : objects])
        return (logits - torch.logaddexp(rivals, others)).exp()

    def of_answers(self, scores: Tensor, answers: Tensor) -> Tensor:
        """The chance that each of the K best classes [B,K] is right."""
        return self.probabilities(scores, answers.shape[1]).gather(1, answers)

    @classmethod
    def fit(cls, scores: Tensor, labels: Tensor) -> "Calibration | None":
        """The most likely map for scores [N,J] and labels [N,K], or None if a score is NaN."""
        if not len(labels) or not scores.isfinite().all():
            return None
        rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        rows = rows[: max(MOST_SCORES // scores.shape[1] // labels.shape[1], 2000)]
        scores, labels = scores.cpu()[rows], labels.cpu()[rows]
        fitted = cls(_most_likely(scores, labels), 0.5, len(labels))

        answers = best_classes(scores, labels.shape[1])
        right = are_right(answers, labels).all(dim=1)
        chances = fitted.of_answers(scores, answers).amin(dim=1)[right]
        return replace(fitted, unsure_below=max(unsure_limit(chances), 0.5))


def unsure_limit(chances: Tensor) -> float:
    """From those of the right answers. It is just under one, lest rounding decide about that."""
    if not len(chances):
        return 1.0
    return float(np.quantile(chances.numpy(), UNSURE, method="lower")) * (1 - 1e-5)


def is_unsure(scores: Tensor, objects: int, calibration: Calibration | None) -> Tensor:
    """Whether an image's answer should be checked: [B]."""
    answers = best_classes(scores, objects)
    if calibration is None:
        return scores.gather(1, answers).amin(dim=1) < LOW_SCORE
    return calibration.of_answers(scores, answers).amin(dim=1) < calibration.unsure_below


def binned(chances: Tensor, values: Tensor) -> Tensor:
    """The sum of `values` in each bin of the probabilities: [BINS]. It waits for no device."""
    bins = (chances.flatten().nan_to_num() * BINS).long().clamp(0, BINS - 1)
    inside = bins[:, None] == torch.arange(BINS, device=bins.device)
    return (inside * values.reshape(-1, 1)).sum(dim=0)


def _terms(scores: Tensor) -> list[Tensor]:
    s = scores.float()  # in which a score within 1e-6 of 1 is mostly rounding
    return [s, s.clamp(min=1e-30).log(), -(1 - s).clamp(min=1e-6).log()]


def _logits(scores: Tensor, weights: list[float]) -> Tensor:
    return torch.stack([w * term for w, term in zip(weights, _terms(scores), strict=True)]).sum(0)


def _most_likely(scores: Tensor, labels: Tensor) -> list[float]:
    """In NumPy, since MPS has no float64. The problem is convex, so any start finds the answer."""
    from scipy.optimize import minimize  # here, since predicting does not need it
    from scipy.special import logsumexp

    true = one_hot(labels, scores.shape[1]).bool()  # [N,K,J]: a choice for each object
    offered = (true | ~true.any(dim=1, keepdim=True)).numpy()  # less the other objects' classes
    # As in Platt's scaling, one more image is taken to be wrong. Else a validation with no mistake
    # would make every answer certain.
    doubt = 1 / (len(labels) + 2)
    wrong = offered & ~true.numpy()
    target = np.where(true, 1 - doubt, wrong * doubt / wrong.sum(2, keepdims=True).clip(min=1))

    terms = torch.stack(_terms(scores), dim=2).numpy().astype(float)
    terms -= terms.max(axis=1, keepdims=True)
    spread = terms.std(axis=(0, 1))
    scale = np.where(spread > 0, spread, math.inf)
    terms /= scale

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (terms @ weights)[:, None]
        logs = logits - logsumexp(np.where(offered, logits, -np.inf), axis=2, keepdims=True)
        excess = np.exp(logs, where=offered, out=np.zeros(offered.shape)) - target
        return -np.sum(target * logs) * doubt, np.einsum("nkj,njt->t", excess, terms) * doubt

    found = minimize(loss_and_gradient, np.ones(3), jac=True, bounds=[(0, None)] * 3, tol=1e-10)
    return (found.x / scale).tolist()
