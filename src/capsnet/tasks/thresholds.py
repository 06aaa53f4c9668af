"""From which score each of several labels counts as present, and how probable it is.

Both are fitted on validation. The probability is Platt's: sigmoid(slope · logit(score) + bias).
"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from capsnet.tasks.calibration import unsure_limit

FEWEST = 10  # validation examples of a label. With fewer, it takes the threshold of all labels


@dataclass(frozen=True)
class Thresholds:
    thresholds: list[float]
    slope: float
    biases: list[float]
    unsure_below: float  # a probability
    images: int  # that it was fitted on

    def decide(self, scores: Tensor) -> Tensor:
        """Whether each label is present: bool [B,J] from scores [B,J]."""
        return scores >= scores.new_tensor(self.thresholds)

    def probabilities(self, scores: Tensor) -> Tensor:
        """The chance that each label is present: [B,J]."""
        return (self.slope * scores.float().logit(1e-6) + scores.new_tensor(self.biases)).sigmoid()

    def of_answers(self, scores: Tensor, answers: Tensor) -> Tensor:
        """The chance [B,1] that all of the answers [B,J] are right, if labels are independent."""
        chances = self.probabilities(scores)
        return chances.where(answers, 1 - chances).prod(dim=1, keepdim=True)

    @classmethod
    def fit(cls, scores: Tensor, labels: Tensor) -> "Thresholds | None":
        """Each label's threshold of the highest F1, or None if a score is NaN."""
        if not len(labels) or not scores.isfinite().all():
            return None
        scores, labels = scores.float().cpu(), labels.cpu()
        shared = _best_cut(scores.flatten().numpy(), labels.flatten().numpy())
        columns = zip(scores.T.numpy(), labels.T.numpy(), strict=True)
        cuts = [_best_cut(x, y) if y.sum() >= FEWEST else shared for x, y in columns]
        slope, *biases = _platt(scores.logit(1e-6).numpy().astype(float), labels.numpy())
        fitted = cls(cuts, slope, biases, 1.0, len(labels))
        answers = fitted.decide(scores)
        chances = fitted.of_answers(scores, answers)[(answers == labels).all(dim=1)]
        return replace(fitted, unsure_below=unsure_limit(chances))


def _best_cut(scores: np.ndarray, present: np.ndarray) -> float:
    """Midway between the lowest score that it takes and the highest that it leaves."""
    if present.all() or not present.any():
        return 0.5
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order], np.float32(-1e-6))
    f1 = 2 * present[order].cumsum() / (np.arange(1, len(order) + 1) + present.sum())
    cut = np.where(ranked[:-1] > ranked[1:], f1, -1).argmax()  # equal scores cannot be parted
    return float(max(ranked[cut : cut + 2].mean(), np.nextafter(ranked[cut + 1], np.float32(2))))


def _platt(logits: np.ndarray, present: np.ndarray) -> list[float]:
    """The most likely slope and biases. Platt's soft targets keep them finite."""
    from scipy.optimize import minimize  # here, since predicting does not need it
    from scipy.special import expit

    count = present.sum(axis=0)
    target = np.where(present, (count + 1) / (count + 2), 1 / (len(present) - count + 2))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z = weights[0] * logits + weights[1:]
        excess = expit(z) - target
        loss = np.sum(np.logaddexp(0, z) - target * z)
        return loss, np.append(np.sum(excess * logits), excess.sum(axis=0))

    bounds = [(0, None)] + [(None, None)] * len(count)
    return minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x.tolist()
