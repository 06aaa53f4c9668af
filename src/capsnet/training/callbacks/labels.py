"""Keeping in each checkpoint which labels it was trained with, for a resume to compare."""

import hashlib
from typing import Any

from lightning import Callback
from torch import Tensor

from capsnet.data import Splits


class Labels(Callback):
    """A checkpoint from a release that kept none of this is taken to match."""

    def __init__(self, splits: Splits) -> None:
        self.training = _digest(splits.train.labels, splits.val.labels)
        test = splits.test
        lazy = not isinstance(test.images, Tensor)
        self.test = _digest(test.labels, test.fingerprints() if lazy else test.images)

    def state_dict(self) -> dict[str, Any]:
        return {"training": self.training, "test": self.test}

    def same_training(self, checkpoint: dict[str, Any]) -> bool:
        return self._is_same(checkpoint, "training")

    def same_test(self, checkpoint: dict[str, Any]) -> bool:
        return self._is_same(checkpoint, "test")

    def _is_same(self, checkpoint: dict[str, Any], part: str) -> bool:
        own = self.state_dict()
        return bool(checkpoint["callbacks"].get(self.state_key, own)[part] == own[part])


def _digest(*tensors: Tensor) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for tensor in tensors:
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
