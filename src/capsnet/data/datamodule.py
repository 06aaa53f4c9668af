"""The LightningDataModule behind every data set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor

from capsnet.core.inputs import InputSpec
from capsnet.core.internals import batches_done
from capsnet.data.array_transforms import ArrayAugmentation
from capsnet.data.batches import EvaluationBatches, Sampling, TrainingBatches
from capsnet.data.manifest import SPLITS, Manifest
from capsnet.data.splits import Seen, Split, Splits, border_colour, compromised
from capsnet.data.transforms import Augmentation, Colour
from capsnet.errors import InputError, require_counts, require_one_of
from capsnet.tasks.task import MULTILABEL


class ImageDataModule(LightningDataModule):
    """Serves uint8 pictures or float arrays. A data set is a subclass with a `read` method.
    conf/data/ explains the arguments of each, and base.yaml those that all have.
    """

    training_batches, evaluation_batches = TrainingBatches, EvaluationBatches
    tasks: Sequence[str] = "multiclass", "multilabel"
    augmentation = Augmentation()  # the defaults of its keys
    can_trim = False  # whether `read` cuts the evaluation images as `trim` cuts the training ones

    def __init__(
        self,
        *,
        batch_size: int = 128,
        seed: int = 0,
        task: str | None = None,
        balance: bool | float = 0,
        balance_floor: int = 1,
        min_epoch_size: int = 0,
        **augmentation: Any,
    ) -> None:
        super().__init__()
        require_counts(batch_size=batch_size)
        require_counts(0, seed=seed)
        require_one_of([None, *self.tasks], "data.task", task)
        self.batch_size, self.seed, self.task_name = batch_size, seed, task
        self.augmentation = replace(self.augmentation, **augmentation)
        if self.augmentation.trim and not self.can_trim:
            raise InputError("data.trim is for cifar10, svhn and smallnorb. Leave it out.")
        self.sampling = Sampling(balance, min_epoch_size, balance_floor)
        self.inherited: Seen = {}  # what the weights met before this run, and cannot be scored on
        self.stored: Manifest | None = None  # the split of a run, if that is used for a new one
        self.notes: list[str] = []  # on how the splits were made
        self.warnings: list[str] = []  # which belong beside a score
        self._passes = 0

    def read(self) -> Splits:
        raise NotImplementedError

    @cached_property
    def splits(self) -> Splits:
        """The data, read at first use: a model's sizes depend on it, so `setup` is too late."""
        splits = self.read()
        if self.task_name not in (None, splits.task.name):
            if splits.task is MULTILABEL:
                raise InputError("The data is multi-label, and the model or data.task is not.")
            train, val, test = (each.multilabel(len(splits.class_names)) for each in splits)
            splits = replace(splits, train=train, val=val, test=test)
        if not (splits.input.is_picture or isinstance(self.augmentation, ArrayAugmentation)):
            self.augmentation = ArrayAugmentation(**vars(self.augmentation))
        for name in ("val", "test") if self.inherited else ():
            split = getattr(splits, name)
            if (met := compromised(split.hashes(), self.inherited, name)).any():
                splits = replace(splits, **{name: split.select(~met)})
                self.notes.append(f"Left out of {name}: {met.sum():,} that init_from's model saw")
        return splits

    @cached_property
    def fingerprints(self) -> dict[str, Tensor]:
        return {name: getattr(self.splits, name).fingerprints() for name in SPLITS}

    @cached_property
    def manifest(self) -> Manifest:
        """A row for each image. Those that `read` gives are named by their place."""
        parts, names = [], self.splits.class_names
        for name in SPLITS:
            split = getattr(self.splits, name)
            labels = self.splits.task.spell(split.labels, names)
            digests = self.fingerprints[name] if split.digests is None else split.hashes()[:, 0]
            sources = (f"{name}[{row}]" for row in range(len(split)))
            parts.append(Manifest.of_columns(sources, labels, None, name, digests.numpy()))
        return Manifest.join(parts)

    def prepare_for(self, names: Sequence[str], shape: Sequence[int], preparation: dict) -> None:
        """Take what is otherwise inferred from the images from a trained model."""
        if preparation["method"] == "masks" and "segmentation" not in self.tasks:
            raise InputError("The model segments images, so it needs data=segmentation.")
        if self.augmentation.fill is None and InputSpec.stored(shape, preparation).is_picture:
            self.augmentation = replace(self.augmentation, fill=preparation.get("fill", 0))

    def fill(self) -> Colour:
        """The colour of what moves into the frame: by default, that of the images' edges."""
        is_needed = self.splits.input.is_picture and not self.augmentation.extend_edges
        if self.augmentation.fill is None and is_needed:
            colour = border_colour(self.splits.train.sample())
            self.augmentation = replace(self.augmentation, fill=colour)
        return self.augmentation.fill or 0

    @property
    def epoch_size(self) -> int:
        return self.sampling.epoch_size(len(self.splits.train))

    def check_training(self, devices: int) -> None:
        """Refuse settings that `devices` devices cannot train with."""
        size, available = self.batch_size, self.epoch_size
        if size % devices:
            raise InputError(
                f"{devices} devices cannot share data.batch_size={size} evenly. "
                f"Use a multiple of {devices}, such as {max(size // devices, 1) * devices}."
            )
        if size > available:
            raise InputError(
                f"data.batch_size={size} is more than the {available} training images. Lower it."
            )
        for key in "shift", "squeeze", "erase":
            if (pixels := getattr(self.augmentation, key)) >= min(self.splits.image_shape[1:]):
                raise InputError(f"data.{key}={pixels} leaves nothing of an image. Lower it.")
        self.augmentation.require_shape(self.splits.image_shape)

    def train_dataloader(self) -> TrainingBatches:
        device, rank, ranks = self._placement()
        self.check_training(ranks)
        split = (self.splits.source or self.splits.train).to(device)
        settings = self.batch_size, replace(self.augmentation, fill=self.fill()), self.seed
        return self.training_batches(split, *settings, self._position, rank, ranks, self.sampling)

    def val_dataloader(self) -> EvaluationBatches:
        return self._evaluation(self.splits.val, "limit_val_batches")

    def test_dataloader(self) -> EvaluationBatches:
        return self._evaluation(self.splits.test, "limit_test_batches")

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()

    def _evaluation(self, split: Split, limit: str) -> EvaluationBatches:
        device, rank, ranks = self._placement()
        share = str(getattr(self.trainer, limit, 1.0))  # 1.0 is all batches, and 1 is one
        limited = share != "1.0" and not getattr(self.trainer, "predicting", False)
        return self.evaluation_batches(split.to(device), self.batch_size, rank, ranks, limited)

    def _placement(self) -> tuple[torch.device, int, int]:
        if self.trainer is None:
            return torch.device("cpu"), 0, 1
        return self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size

    def _position(self) -> tuple[int, int]:
        if self.trainer is None:  # in a hand-written loop, each pass is a new epoch
            self._passes += 1
            return self._passes - 1, 0
        trainer: Any = self.trainer
        # To overfit, every epoch repeats the first one's batches.
        epoch = 0 if trainer.overfit_batches else trainer.current_epoch
        return epoch, batches_done(trainer)
