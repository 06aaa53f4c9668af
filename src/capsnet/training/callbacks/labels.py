"""Keeping in each checkpoint which labels it was trained with, for a resume to compare."""

import hashlib
from typing import Any

import torch
from lightning import Callback

from capsnet.data import Splits


class Labels(Callback):
    def __init__(self, splits: Splits) -> None:
        labels = torch.cat([splits.train.labels.flatten(), splits.val.labels.flatten()])
        self.digest = hashlib.blake2b(labels.long().numpy().data, digest_size=16).hexdigest()

    def state_dict(self) -> dict[str, Any]:
        return {"digest": self.digest}

    def differ_from(self, checkpoint: dict[str, Any]) -> bool:
        """False of a checkpoint from a release that kept none."""
        own = self.state_dict()
        return bool(checkpoint["callbacks"].get(self.state_key, own) != own)
