"""The data for a trained model: what `data=` names, or else what the model was trained on.

This loads Lightning, so a command imports it only once its keys have been checked.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig

import capsnet.data
from capsnet.analysis.observations import sample
from capsnet.analysis.selection import Selection, prepares_pictures, select
from capsnet.analysis.source import Source
from capsnet.data import ImageDataModule, MNISTDataModule, SampleDataModule
from capsnet.data.splits import Split, among
from capsnet.data.transforms import to_bytes
from capsnet.data.user.datamodule import UserDataModule
from capsnet.data.user.segmentation import SegmentationDataModule
from capsnet.data.user.series import ArrayDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import SHIPPED, Checkpoint


class ChosenImages(NamedTuple):
    split: Split
    source: Source
    seen: int  # how many of them the model has met
    files: list[str]  # or rows, within a user's data
    skipped: int  # how many files could not be read


def choose_data(config: DictConfig, checkpoint: Checkpoint, mnist: bool = False) -> ImageDataModule:
    """The shipped model gets the bundled digits, or with `mnist` the data set."""
    stored = dict(checkpoint.description.config.get("data") or {})
    if config.get("data") is not None:
        data = instantiate(config.data, _convert_="all")
        if prepares_pictures(data) or isinstance(data, ArrayDataModule | SegmentationDataModule):
            _mention_unused_keys(config.data, stored)
        return data
    if checkpoint.path.resolve() == SHIPPED.resolve():
        return MNISTDataModule(config.paths.data_dir) if mnist else _bundled_digits(checkpoint)

    if not stored:
        raise InputError(f"{checkpoint.path} names no data. Add data=, as in data=mnist_sample.")
    if "data_dir" in stored and not Path(str(stored["data_dir"])).is_dir():
        stored["data_dir"] = str(config.paths.data_dir)  # it was trained on another machine
    # A shared file has only the name of its data, and a folder of that name may hold anything.
    is_shared = checkpoint.contents.get("shared")
    if (path := stored.get("path")) and (is_shared or not Path(str(path)).exists()):
        lost = f"{path} does not come with it" if is_shared else f"was at {path}, which is gone"
        raise InputError(
            f"The model's data {lost}. "
            "Say where it is now with its kind, such as data=folder, and data.path=PATH."
        )
    if config.trust_code:
        return instantiate(stored, _convert_="all")
    package, _, name = (target := str(stored.pop("_target_", None))).rpartition(".")
    if package != "capsnet.data" or name not in capsnet.data.DATAMODULES:
        raise InputError(
            f"The data in {checkpoint.path} names code from outside capsnet: {target}. "
            "Choose the images with data=, or if you trust that code, pass trust_code=true."
        )
    stored.pop("mirrors", None)  # nor does a checkpoint choose where to download from
    try:  # without Hydra, which would also run any target or interpolation among the values
        return getattr(capsnet.data, name)(**stored)
    except TypeError as error:
        raise InputError(
            f"The data settings in {checkpoint.path} do not fit ({error}). Give data= instead."
        ) from error


def choose_images(
    config: DictConfig, data: ImageDataModule, checkpoint: Checkpoint
) -> ChosenImages:
    """Up to `max_images` of the `split`, as the checkpoint's model takes them."""
    if config.split == "val" and not isinstance(data, UserDataModule) and not len(data.splits.val):
        print("The data has no validation images, so this uses split=train.", file=sys.stderr)
        config.split = "train"
    part, source = choose_some(config, data, checkpoint)
    keep = to_bytes if checkpoint.description.input.is_picture else torch.clone
    batches = [(keep(batch.images), batch.labels.squeeze(1)) for batch in part.batches]
    split = Split(*map(torch.cat, zip(*batches, strict=True)))
    return ChosenImages(split, source, int(part.seen.sum()), part.sources, len(part.skipped))


def choose_some(config: DictConfig, data: Any, checkpoint: Checkpoint) -> tuple[Selection, Source]:
    """The same, of which none has been read yet."""
    whole = select(data, config.split, checkpoint)
    for message in whole.messages():
        print(message, file=sys.stderr)
    source = Source(whole.split, len(whole.seen), checkpoint.description.input)
    return whole[sample(len(whole.seen), config.max_images)], source


def _bundled_digits(checkpoint: Checkpoint) -> ImageDataModule:
    """All of them are from MNIST's training set. Here each is in the split that the model had."""
    data = SampleDataModule()
    images, labels = zip(*((each.images, each.labels) for each in data.splits), strict=True)
    digits = Split(torch.cat(images), torch.cat(labels))
    held = among(digits.hashes(), checkpoint.description.fingerprints, "val")
    data.splits = replace(data.splits, train=digits[~held], val=digits[held], test=digits[:0])
    return data


def typed_keys() -> set[str]:
    lines = HydraConfig.get().overrides.task if HydraConfig.initialized() else []
    return {line.partition("=")[0].lstrip("+") for line in lines}


def _mention_unused_keys(now: DictConfig, trained: dict) -> None:
    keys = "image_size channels fit fill axes window sample_rate patch spacing normalize background"
    for key in keys.split():
        if f"data.{key}" in typed_keys() and now[key] != trained.get(key):
            warning = f"Warning: data.{key} is not applied. Files are prepared as in training."
            print(warning, file=sys.stderr)
