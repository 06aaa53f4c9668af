"""Hiding those of Lightning's notices that do not apply here."""

import logging
import warnings

HARMLESS = [
    ".*LeafSpec.*",
    ".*Checkpoint directory .* exists and is not empty",  # a resume
    ".*your dataloader is not resumable",  # ours starts from the trainer's progress
    ".*smaller than the logging interval",  # the last batch of an epoch is always logged
    ".*It is recommended to use `self.log.*sync_dist=True",  # the values are already reduced
    ".*it is recommended to use `Trainer.devices=1",  # evaluation shares are not padded
]


def quieten_lightning() -> None:
    for name in "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    for pattern in HARMLESS:
        warnings.filterwarnings("ignore", pattern)
