"""One callback a file, for each job of a run that is not about capsules."""

from capsnet.training.callbacks.best import BestCheckpoint
from capsnet.training.callbacks.compatibility import parameters_to_optimize
from capsnet.training.callbacks.defaults import missing_callbacks
from capsnet.training.callbacks.finetune import Finetune
from capsnet.training.callbacks.last import LastCheckpoint

__all__ = [
    "BestCheckpoint",
    "Finetune",
    "LastCheckpoint",
    "missing_callbacks",
    "parameters_to_optimize",
]
