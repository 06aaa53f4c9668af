"""The data for a trained model: what `data=` names, or else what the model was trained on."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig

from capsnet.analysis.source import Source
from capsnet.errors import InputError

if TYPE_CHECKING:
    from capsnet.data import ImageDataModule, Split
    from capsnet.inference.labelled import Labelled
    from capsnet.runs.checkpoint import Checkpoint


def choose_data(
    config: DictConfig,
    checkpoint: "Checkpoint",
    for_shipped: Callable[[], "ImageDataModule"] | None = None,
) -> "ImageDataModule":
    from capsnet import data
    from capsnet.runs.checkpoint import SHIPPED

    if config.get("data") is not None:
        chosen = instantiate(config.data, _convert_="all")
        _mention_unused_keys(config, chosen, checkpoint)
        return chosen
    if checkpoint.path.resolve() == SHIPPED.resolve():
        return for_shipped() if for_shipped else _bundled_digits(checkpoint)

    stored = dict(checkpoint.description.config.get("data") or {})
    if "data_dir" in stored and not Path(str(stored["data_dir"])).is_dir():
        stored["data_dir"] = str(config.paths.data_dir)  # it was trained on another machine
    if stored.get("path") and not Path(str(stored["path"])).exists():
        raise InputError(
            f"The model's data was at {stored['path']}, which is gone. "
            "Say where it is now with data=folder, photos, table or affnist, and data.path=PATH."
        )
    if config.trust_code:
        return instantiate(stored, _convert_="all")
    target = str(stored.pop("_target_", None))
    own = {f"capsnet.data.{name}": name for name in data.__all__ if name.endswith("DataModule")}
    if target not in own:
        raise InputError(
            f"The data in {checkpoint.path} names code from outside capsnet: {target}. "
            "Choose the images with data=, or if you trust that code, pass trust_code=true."
        )
    stored.pop("mirrors", None)  # nor does a checkpoint choose where to download from
    try:  # without Hydra, which would also run any target or interpolation among the values
        return getattr(data, own[target])(**stored)
    except TypeError as error:
        raise InputError(
            f"The data settings in {checkpoint.path} do not fit ({error}). Give data= instead."
        ) from error


def _bundled_digits(checkpoint: "Checkpoint") -> "ImageDataModule":
    """All of them are from MNIST's training set. Here each is in the split that the model had."""
    import torch

    from capsnet.data import SampleDataModule, Split
    from capsnet.data.splits import among

    data = SampleDataModule()
    parts = data.splits.train, data.splits.val, data.splits.test
    digits = Split(
        torch.cat([each.images for each in parts]), torch.cat([each.labels for each in parts])
    )
    held = among(digits.hashes(), checkpoint.description.fingerprints, "val")
    data.splits = replace(data.splits, train=digits[~held], val=digits[held], test=digits[:0])
    return data


def _mention_unused_keys(
    config: DictConfig, data: "ImageDataModule", checkpoint: "Checkpoint"
) -> None:
    from capsnet.inference.labelled import prepares_pictures

    lines = HydraConfig.get().overrides.task if HydraConfig.initialized() else []
    typed = {line.partition("=")[0].lstrip("+") for line in lines}
    trained = checkpoint.description.config.get("data") or {}
    for key in "image_size", "channels", "fit", "fill":
        if (
            f"data.{key}" in typed
            and prepares_pictures(data)
            and config.data[key] != trained.get(key)
        ):
            print(
                f"Warning: data.{key} is not applied. Pictures are prepared as in training.",
                file=sys.stderr,
            )


def choose_split(
    config: DictConfig, data: "ImageDataModule", checkpoint: "Checkpoint"
) -> "Labelled":
    """The `split` of the data, as the checkpoint's model takes it."""
    from capsnet.data.user.datamodule import UserDataModule
    from capsnet.inference.labelled import select
    from capsnet.inference.preparation import Preparation

    if config.split == "val" and not isinstance(data, UserDataModule) and not len(data.splits.val):
        print("The data has no validation images, so this uses split=train.", file=sys.stderr)
        config.split = "train"
    selected = select(data, config.split, checkpoint, Preparation.of(checkpoint.description))
    for reason in selected.skipped:
        print(f"Skipped: {reason}", file=sys.stderr)
    for warning in selected.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    return selected


def choose_images(
    config: DictConfig, data: "ImageDataModule", checkpoint: "Checkpoint"
) -> tuple["Split", Source, int, int]:
    """Up to `max_images` of the `split`, their source, how many of them the model has met, and how
    many files could not be read."""
    from capsnet.analysis.observations import sample

    selected = choose_split(config, data, checkpoint)
    rows = sample(size := len(selected.seen), config.max_images)
    seen = int(selected.seen[rows].sum())
    return selected.take(rows), Source(selected.split, size), seen, len(selected.skipped)
