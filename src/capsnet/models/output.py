"""The record that every model returns."""

from typing import NamedTuple

from torch import Tensor


class Output(NamedTuple):
    scores: Tensor
    """[B,J] in 0..1: how sure the model is that each class is present. Rows need not sum to 1.
    A segmentation model's are [B,J,*sides], and its capsules [B,J,*sides or coarser,E]."""
    capsules: Tensor
    """[B,J,E]: the class capsules, or their poses where the scores are activations."""
