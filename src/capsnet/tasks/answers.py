"""Which classes a model's scores give as its answers. It needs only torch."""

from torch import Tensor


def best_classes(scores: Tensor, count: int) -> Tensor:
    """Of classes that tie, the first wins, as in `argmax`. `topk` leaves that to the device."""
    return scores.argsort(dim=1, descending=True, stable=True)[:, :count]


def are_right(answers: Tensor, labels: Tensor) -> Tensor:
    """Whether each answer [B,K] is among its image's labels."""
    return (answers[:, :, None] == labels[:, None]).any(dim=2)


def answers_for(scores: Tensor, labels: Tensor) -> Tensor:
    """The K best classes [B,K], in an order that puts each right one in its label's place."""
    answers = best_classes(scores, labels.shape[1])
    matches = labels[:, :, None] == answers[:, None]  # [B,K,K]
    missed, right = ~matches.any(dim=2), matches.any(dim=1)
    # An image has as many missed labels as wrong answers, so these pair up in order.
    wrong_first = answers.gather(1, right.int().argsort(dim=1, stable=True))
    return wrong_first.gather(1, (missed.cumsum(dim=1) - 1).clamp(min=0)).where(missed, labels)
