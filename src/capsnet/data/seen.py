"""The images that a model has met, by their hashes."""

from collections.abc import Mapping

import torch
from torch import Tensor

from capsnet.data.manifest import SPLITS

Seen = Mapping[str, Tensor]  # int64 hashes, under the split in which it met them


def among(hashes: Tensor, seen: Seen, *splits: str) -> Tensor:
    """For the hashes [N,K] of N images, whether each was met in one of `splits`."""
    known = [seen[name] for name in splits if name in seen]
    return torch.isin(hashes, torch.cat([hashes.new_empty(0), *known])).any(dim=1)


def compromised(hashes: Tensor, seen: Seen, split: str) -> Tensor:
    """Validation needs images that it was not trained on. A test, also not chosen on."""
    return among(hashes, seen, *SPLITS[: 1 if split == "val" else 2])
