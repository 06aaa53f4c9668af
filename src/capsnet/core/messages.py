"""Warnings that only the first rank gives."""

import logging

from lightning.pytorch.utilities import rank_zero_only

warn = rank_zero_only(logging.getLogger(__name__).warning)
