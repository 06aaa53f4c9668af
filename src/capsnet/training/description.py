"""What a checkpoint says of the model and its data, under the command or a user's own Trainer."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from lightning import LightningModule
from torch import Tensor

from capsnet.data import ImageDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Description
from capsnet.runs.saving import describe
from capsnet.runs.stored_split import digests_by_split, union


def describe_data(data: ImageDataModule, config: dict[str, Any]) -> Description:
    splits, test = data.splits, data.splits.test
    digests = digests_by_split(data.stored or data.manifest)
    for name, each in data.fingerprints.items():
        digests[name] = each if each.equal(digests[name]) else digests[name]  # then saved once
    test_images = test.images if isinstance(test.images, Tensor) else test.fingerprints()
    return Description(
        config=config,
        image_shape=list(splits.image_shape),
        class_names=list(splits.class_names),
        preparation=splits.preparation | ({"fill": data.fill()} if np.any(data.fill()) else {}),
        fingerprints=data.fingerprints,
        digests=digests,
        inherited=dict(data.inherited),
        task=splits.task.name,
        labels={
            "training": _digest(splits.train.labels, splits.val.labels),
            "test": _digest(test.labels, test_images),
        },
    )


def describe_module(module: Any) -> dict[str, Any]:
    """A checkpoint's entry for the description, or for the reason why there can be none."""
    if module.description is not None:
        return {"capsnet": module.description.stored()}
    data = module.trainer.datamodule
    ours = isinstance(data, ImageDataModule)
    names = data.splits.class_names if ours and module.class_names is None else module.class_names
    try:
        require_plain_forward(module)
        found = describe(module.model, names)
    except InputError as error:
        return {"undescribed": str(error)}
    if ours:
        known = describe_data(data, found.config)
        read_as = {k: v for k, v in known.preparation.items() if k != "normalize"}
        found = replace(
            known,
            class_names=found.class_names,
            preparation=found.preparation | read_as,
            inherited=union(found.inherited, known.inherited),
            code=found.code,
        )
    return {"capsnet": found.stored()}


def require_plain_forward(module: LightningModule) -> None:
    if type(module).forward.__qualname__ != "CapsuleModule.forward":
        raise InputError(
            f"{type(module).__name__}.forward would be lost: a checkpoint rebuilds the model "
            "alone, for capsnet.load and the other commands. Put that code in the model's forward."
        )


def _digest(*tensors: Tensor) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for tensor in tensors:
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
