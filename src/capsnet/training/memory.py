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

from capsnet.core.memory import gigabytes, host_memory
from capsnet.data import ImageDataModule
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError
from capsnet.layers.capsules import poses_of
from capsnet.layers.fast.forms import kept_by_kernel
from capsnet.layers.routed import RoutedLayer


def require_room(config: DictConfig, data: ImageDataModule, trainer: Trainer) -> None:
    if isinstance(data, UserDataModule) and data.image_size:
        # Scaling every image to a size that is then refused could take minutes.
        shape: Sequence[int] = (data.channels or 3, *data.image_size)
        classes, images = len(data.classes_of(data.found)), len(data.found)
        pixels = 0 if data.is_lazy else images * math.prod(shape)
    else:
        splits = data.splits
        shape, classes = splits.image_shape, len(splits.class_names)
        images = len(splits.train) + len(splits.val) + len(splits.test)
        pixels = sum(getattr(split.images, "nbytes", 0) for split in splits)
    options: dict[str, Any] = {"image_shape": shape, "num_classes": classes}
    if not config.loss.get("reconstruction_weight") and "decoder" in config.model:
        options["decoder"] = None
    with torch.device("meta"):  # shapes without storage
        model = instantiate(config.model, **options, _convert_="all")

    share = math.ceil(min(data.batch_size, images) / trainer.world_size)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    device = trainer.strategy.root_device
    fused = device.type == "cpu" and trainer.precision not in ("bf16-true", "16-true")
    batch = activation_bytes(model, (share, *shape), fused)
    batch //= 2 if "16" in trainer.precision else 1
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
        size = "".join(f"data.{k}, " for k in ("image_size", "window", "patch") if k in config.data)
        coarser = "Or raise data.spacing." * ("spacing" in config.data)
        sides = "×".join(map(str, shape[1:]))
        raise InputError(
            f"Training on images of {sides} needs about {gigabytes(needed)} of "
            f"memory, and {where} {gigabytes(present)}: {gigabytes(weights)} for the weights and "
            f"the optimiser, {gigabytes(batch)} for a batch and {gigabytes(pixels)} for the data. "
            f"Lower {size}data.batch_size or the model's size (model=capsnet_small, or a larger "
            f"model.primary_stride). {coarser or 'For photos, use experiment=photos.'}"
        )


def activation_bytes(model: nn.Module, batch_shape: Sequence[int], fused: bool = False) -> int:
    """What a model on the meta device keeps for its backward pass, and that pass's workspace.

    With `fused`, a layer that has a kernel for its routing keeps its couplings and not its votes.
    """
    kept: dict[object, int] = {}  # by storage, so that views count once
    before: dict[object, int] = {}

    def replace_by_fused(layer: Any, arguments: Any, output: Any) -> None:
        if size := kept_by_kernel(layer, poses_of(arguments[0])):
            kept.clear()
            kept.update(before | {layer: size})

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        return tensor

    for layer in model.modules() if fused else ():
        if isinstance(layer, RoutedLayer):
            layer.register_forward_pre_hook(lambda *_: before.update(kept))
            layer.register_forward_hook(replace_by_fused)
    # A model that looks at values cannot run without them. What it kept so far is a lower bound.
    with suppress(Exception), torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        model(torch.empty(*batch_shape, device="meta"))
    for parameter in model.parameters():
        kept.pop(parameter.untyped_storage(), None)
    return sum(kept.values()) + max(kept.values(), default=0)
