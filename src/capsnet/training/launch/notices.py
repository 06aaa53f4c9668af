"""Hiding those of Lightning's notices that do not apply here."""

import logging
import re
import warnings

HARMLESS = [
    ".*LeafSpec.*",
    ".*Checkpoint directory .* exists and is not empty",  # a resume
    ".*your dataloader is not resumable",  # ours starts from the trainer's progress
    ".*smaller than the logging interval",  # the last batch of an epoch is always logged
    ".*It is recommended to use `self.log.*sync_dist=True",  # the values are already reduced
    ".*it is recommended to use `Trainer.devices=1",  # evaluation shares are not padded
    ".*The `srun` command is available",  # without it, we start the ranks
    "Grad strides do not match bucket view strides",  # of 1×1 kernels, for which both are the same
    "GPU available but not used",  # only when the CPU was asked for
    "TensorFloat32 tensor cores",  # tf32= decides that
]
ROUTINE = re.compile(
    r"\w+ available: |💡|Using \w+ Automatic Mixed|`Trainer(\.fit` stopped|\(.*was configured)"
    r"|Restor(ing|ed all) states|-+\ndistributed_backend|Found current_model_state"
    r"|Trainer already configured with model summary|Loading `train_dataloader`"
    r"|You are using a CUDA device"
)


def quieten_lightning() -> None:
    # The last three would narrate each request for a backbone's weights.
    for name in "lightning.pytorch", "lightning.fabric", "timm", "httpx", "httpx2":
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("lightning").handlers.clear()  # beside ours, it would say everything twice
    # What a callback or a profiler was asked to print stays.
    for name in "callbacks", "profilers", "utilities.rank_zero":
        logging.getLogger(f"lightning.pytorch.{name}").setLevel(logging.INFO)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_news)
    for pattern in HARMLESS:
        warnings.filterwarnings("ignore", pattern)


def _is_news(record: logging.LogRecord) -> bool:
    return not ROUTINE.match(record.getMessage())
