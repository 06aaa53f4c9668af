"""The images that a command draws its figures from, and what the figures call them."""

import sys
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
    from capsnet.analysis.observations import sample

    unlimited = config.copy()
    unlimited.max_images = sys.maxsize  # to learn the size of the split
    split, skipped = choose_images(unlimited, data, checkpoint)
    source = Source(unlimited.split, len(split))  # train, if val was asked for and there is none
    return split[sample(len(split), config.max_images)], source, skipped
