"""Refusing a run that cannot fit in memory, before it allocates anything large."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import Trainer
from omegaconf import DictConfig
from torch import Tensor, nn

from capsnet.data import ImageDataModule
from capsnet.data.capacity import gigabytes, host_memory
from capsnet.errors import InputError


def require_room(config: DictConfig, data: ImageDataModule, trainer: Trainer) -> None:
    shape, classes, images = data.outline()
    options: dict[str, Any] = {"image_shape": shape, "num_classes": classes}
    if not config.loss.get("reconstruction_weight") and "decoder" in config.model:
        options["decoder"] = None
    with torch.device("meta"):  # shapes without storage
        model = instantiate(config.model, **options, _convert_="all")

    share = math.ceil(min(data.batch_size, images) / trainer.world_size)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    batch = activation_bytes(model, (share, *shape)) // (2 if "16" in trainer.precision else 1)
    pixels = images * math.prod(shape)
    device = trainer.strategy.root_device
    if device.type == "cuda":
        present, where = torch.cuda.get_device_properties(device).total_memory, "the GPU has"
        weights *= 4  # with their gradients and Adam's two averages
    else:
        present, where = host_memory(), "there is"
        ranks = trainer.num_devices
        weights *= 4 * ranks + 3  # a checkpoint is put together in memory
        batch *= 2 * ranks  # convolutions' workspaces take at least as much again
        pixels *= ranks
    if (needed := weights + batch + pixels) > present:
        size = "data.image_size, " if "image_size" in config.data else ""
        raise InputError(
            f"Training on images of {shape[1]}×{shape[2]} needs about {gigabytes(needed)} of "
            f"memory, and {where} {gigabytes(present)}: {gigabytes(weights)} for the weights and "
            f"the optimiser, {gigabytes(batch)} for a batch and {gigabytes(pixels)} for the data. "
            f"Lower {size}data.batch_size or the model's size (model=capsnet_small, or a larger "
            "model.primary_stride)."
        )


def activation_bytes(model: nn.Module, batch_shape: Sequence[int]) -> int:
    """What a model on the meta device keeps for its backward pass, and that pass's workspace."""
    kept: dict[torch.UntypedStorage, int] = {}  # by storage, so that views count once

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        return tensor

    # A model that looks at values cannot run without them. What it kept so far is a lower bound.
    with suppress(Exception), torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        model(torch.empty(*batch_shape, device="meta"))
    for parameter in model.parameters():
        kept.pop(parameter.untyped_storage(), None)
    return sum(kept.values()) + max(kept.values(), default=0)
