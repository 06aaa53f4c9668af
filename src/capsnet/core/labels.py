"""What labels look like: class indices [B,K] for K objects, or for multi-label a bool [B,J]."""

import torch
from torch import Tensor

from capsnet.errors import InputError

JOIN = "|"  # between the labels of one example, in a manifest and in a prediction
FIX = "Give class indices, as labels.argmax(dim=1) does, or for multi-label give labels.bool()."


def is_multilabel(labels: Tensor) -> bool:
    return labels.dtype == torch.bool


def class_indices(labels: Tensor) -> Tensor:
    """Every label of every example, in one row."""
    return labels.nonzero()[:, 1] if is_multilabel(labels) else labels.flatten()


def presence(labels: Tensor, scores: Tensor) -> Tensor:
    """1 for each class that is present and else 0, in the shape and the type of scores [B,J]."""
    require_label_form(labels, scores.shape[1])
    if is_multilabel(labels):
        return labels.to(scores.dtype)
    return torch.zeros_like(scores).scatter_(1, labels, 1)


def require_label_form(labels: Tensor, classes: int) -> None:
    """Refuse what cannot be labels. This reads no value, so it never waits for a GPU."""
    if is_multilabel(labels) and labels.shape[1:] == (classes,):
        return
    if labels.ndim != 2:
        masks = " Masks need the model and the loss of experiment=segmentation." * (labels.ndim > 2)
        raise InputError(f"Expected labels [B,K], got {list(labels.shape)}. {FIX}{masks}")
    if labels.shape[1] >= max(classes, 2):
        raise InputError(
            f"Labels {list(labels.shape)} for {classes} classes look one-hot or multi-hot. {FIX}"
        )
    if labels.is_floating_point() or labels.dtype == torch.bool:
        raise InputError(f"Labels must be whole numbers, not {labels.dtype}. Use labels.long().")


def require_label_range(labels: Tensor, classes: int) -> None:
    if is_multilabel(labels):
        return
    low, high = map(int, labels.aminmax()) if labels.numel() else (0, 0)
    if labels.ndim == 2 and labels.shape[1] > 2 and high == 1:  # narrower than the model's classes
        raise InputError(f"Labels {list(labels.shape)} of 0 and 1 look one-hot or multi-hot. {FIX}")
    if low < 0 or high >= classes:
        raise InputError(
            f"Labels run from {low} to {high}, but there are {classes} classes. "
            f"Number them from 0 to {classes - 1}."
        )
