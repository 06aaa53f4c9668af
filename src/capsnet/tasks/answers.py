"""Which classes a model's scores give as its answers. It needs only torch."""

from torch import Tensor


def best_classes(scores: Tensor, count: int) -> Tensor:
    """Of classes that tie, the first wins, as in `argmax`. `topk` leaves that to the device."""
    return scores.argsort(dim=1, descending=True, stable=True)[:, :count]


def are_right(answers: Tensor, labels: Tensor) -> Tensor:
    """Whether each answer [B,K] is among its image's labels."""
    return (answers[:, :, None] == labels[:, None]).any(dim=2)
