"""Warnings that only the first rank gives."""

import logging
import os

RANKS = "RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"  # as Lightning and launchers set them


def warn(message: str) -> None:
    if all(os.environ.get(name, "0") == "0" for name in RANKS):
        logging.getLogger(__name__).warning(message)
