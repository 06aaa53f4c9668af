"""The images that a command draws its figures from, and what the figures call them."""

from typing import TYPE_CHECKING

from omegaconf import DictConfig

from capsnet.analysis.source import Source
from capsnet.cli.data_choice import choose_images

if TYPE_CHECKING:
    from capsnet.checkpoint import Checkpoint
    from capsnet.data import ImageDataModule, Split


def sample_images(
    config: DictConfig, data: "ImageDataModule", checkpoint: "Checkpoint"
) -> tuple["Split", Source, int]:
    """Up to `max_images` of the `split`, their source, and how many files could not be read."""
    from capsnet.inference.labelled import select
    from capsnet.inference.preparation import Preparation

    split, skipped = choose_images(config, data, checkpoint)
    size = len(split)
    if size == config.max_images:  # so there may be more
        description = checkpoint.description
        size = len(select(data, config.split, description, Preparation.of(description)).seen)
    return split, Source(config.split, size), skipped
