"""The data for a trained model: what `data=` names, or else what the model was trained on."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig

from capsnet.analysis.source import Source
from capsnet.errors import InputError

if TYPE_CHECKING:
    from capsnet.checkpoint import Checkpoint
    from capsnet.data import ImageDataModule, Split
    from capsnet.inference.labelled import Labelled


def choose_data(
    config: DictConfig, checkpoint: "Checkpoint", for_shipped: Callable[[], "ImageDataModule"]
) -> "ImageDataModule":
    from capsnet import data
    from capsnet.checkpoint import SHIPPED

    if config.get("data") is not None:
        chosen = instantiate(config.data, _convert_="all")
        _mention_unused_keys(config, chosen, checkpoint)
        return chosen
    if checkpoint.path.resolve() == SHIPPED.resolve():
        return for_shipped()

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
    from capsnet.data.user.own import OwnDataModule
    from capsnet.inference.labelled import select
    from capsnet.inference.preparation import Preparation

    if config.split == "val" and not isinstance(data, OwnDataModule) and not len(data.splits.val):
        print("The data has no validation images, so this uses split=train.", file=sys.stderr)
        config.split = "train"
    description = checkpoint.description
    selected = select(data, config.split, description, Preparation.of(description))
    for reason in selected.skipped:
        print(f"Skipped: {reason}", file=sys.stderr)
    return selected


def choose_images(
    config: DictConfig, data: "ImageDataModule", checkpoint: "Checkpoint"
) -> tuple["Split", Source, int]:
    """Up to `max_images` of the `split`, their source, and how many files could not be read."""
    from capsnet.analysis.observations import sample

    selected = choose_split(config, data, checkpoint)
    size = len(selected.seen)
    split = selected.take(sample(size, config.max_images))
    return split, Source(selected.split, size), len(selected.skipped)
