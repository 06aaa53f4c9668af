"""What labels look like: class indices, [B,K] for the K objects of each image."""

import torch
from torch import Tensor

from capsnet.errors import InputError

FIX = "Give class indices: labels.argmax(dim=1) for one-hot rows, labels.topk(K).indices for K-hot."


def require_label_form(labels: Tensor, classes: int) -> None:
    """Refuse what cannot be indices. This reads no value, so it never waits for a GPU."""
    if labels.ndim != 2:
        raise InputError(f"Expected labels [B,K], got {list(labels.shape)}. {FIX}")
    if labels.shape[1] >= max(classes, 2):
        raise InputError(
            f"Labels {list(labels.shape)} for {classes} classes look one-hot or multi-hot. {FIX}"
        )
    if labels.is_floating_point() or labels.dtype == torch.bool:
        raise InputError(f"Labels must be whole numbers, not {labels.dtype}. Use labels.long().")


def require_label_range(labels: Tensor, classes: int) -> None:
    low, high = map(int, labels.aminmax()) if labels.numel() else (0, 0)
    if labels.ndim == 2 and labels.shape[1] > 2 and high == 1:  # narrower than the model's classes
        raise InputError(f"Labels {list(labels.shape)} of 0 and 1 look one-hot or multi-hot. {FIX}")
    if low < 0 or high >= classes:
        raise InputError(
            f"Labels run from {low} to {high}, but there are {classes} classes. "
            f"Number them from 0 to {classes - 1}."
        )
