"""The LightningDataModule behind every data set."""

from functools import cached_property
from itertools import count
from typing import Any

import torch
from lightning import LightningDataModule

from capsnet.data.batches import EvaluationBatches, TrainingBatches
from capsnet.data.sampling import Sampling
from capsnet.data.splits import Outline, Split, Splits
from capsnet.data.transforms import Augmentation
from capsnet.errors import InputError, require_counts
from capsnet.lightning_internals import batches_done


class ImageDataModule(LightningDataModule):
    """Serves uint8 images. A data set is a subclass with a `read` method.

    Args:
        batch_size: The whole batch, which the devices share.
        seed: Decides the order and the augmentation, but not the splits.
        balance, min_epoch_size: As for `Sampling`.
        augmentation: The fields of `Augmentation`, for training images.
    """

    training_batches = TrainingBatches

    def __init__(
        self,
        *,
        batch_size: int = 128,
        seed: int = 0,
        balance: bool | float = 0,
        min_epoch_size: int = 0,
        **augmentation: Any,
    ) -> None:
        super().__init__()
        require_counts(batch_size=batch_size)
        require_counts(0, seed=seed)
        self.batch_size, self.seed = batch_size, seed
        self.augmentation = Augmentation(**augmentation, trim=0)  # it would change the shape
        self.sampling = Sampling(balance, min_epoch_size)
        self._epochs = count()

    def read(self) -> Splits:
        raise NotImplementedError

    @cached_property
    def splits(self) -> Splits:
        """The data, read at first use: a model's sizes depend on it, so `setup` is too late."""
        return self.read()

    def outline(self) -> Outline:
        splits = self.splits
        images = len(splits.train) + len(splits.val) + len(splits.test)
        return Outline(splits.image_shape, len(splits.class_names), images)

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
        if (shift := self.augmentation.shift) >= min(self.splits.image_shape[1:]):
            raise InputError(f"data.shift={shift} moves images out of the frame. Lower it.")
        for key in "squeeze", "erase":
            if (pixels := getattr(self.augmentation, key)) >= min(self.splits.image_shape[1:]):
                raise InputError(f"data.{key}={pixels} leaves nothing of an image. Lower it.")
        self.augmentation.require_channels(self.splits.image_shape[0])

    def train_dataloader(self) -> TrainingBatches:
        device, rank, ranks = self._placement()
        self.check_training(ranks)
        split = (self.splits.source or self.splits.train).to(device)
        batches = self.training_batches(
            split, self.batch_size, self.augmentation, self.seed, self._position, rank, ranks
        )
        batches.sampling = self.sampling
        return batches

    def val_dataloader(self) -> EvaluationBatches:
        return self._evaluation(self.splits.val)

    def test_dataloader(self) -> EvaluationBatches:
        return self._evaluation(self.splits.test)

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()

    def _evaluation(self, split: Split) -> EvaluationBatches:
        device, rank, ranks = self._placement()
        return EvaluationBatches(split.to(device), self.batch_size, rank, ranks)

    def _placement(self) -> tuple[torch.device, int, int]:
        if self.trainer is None:
            return torch.device("cpu"), 0, 1
        return self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size

    def _position(self) -> tuple[int, int]:
        if self.trainer is None:  # in a hand-written loop, each pass is a new epoch
            return next(self._epochs), 0
        trainer: Any = self.trainer
        # To overfit, every epoch repeats the first one's batches.
        epoch = 0 if trainer.overfit_batches else trainer.current_epoch
        return epoch, batches_done(trainer)
