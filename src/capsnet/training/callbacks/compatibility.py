"""What Lightning's own callbacks need of a run, and those that a run cannot honour."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from lightning import Callback, LightningModule
from lightning.pytorch import callbacks as lightning
from torch import nn

from capsnet.errors import InputError

SCRIPT = "use it with CapsuleModule in a script of your own"
REFUSED = {
    lightning.StochasticWeightAveraging: (
        "it averages after the last validation, so best.ckpt would never hold the average. "
        "Use WeightAveraging or EMAWeightAveraging, as callbacks=ema does"
    ),
    lightning.LearningRateFinder: (
        "the stored config would name a learning rate that the run did not use. "
        f"Sweep with -m optimizer.lr=3e-4,1e-3,3e-3, or {SCRIPT}"
    ),
    lightning.BatchSizeFinder: (
        "the stored config would name a batch size that the run did not use. "
        f"Set data.batch_size, or {SCRIPT}"
    ),
    lightning.ModelPruning: (
        "checkpoints keep no pruning masks, so the run could not be resumed or scored. "
        f"Prune the model from capsnet.load, or {SCRIPT}"
    ),
    lightning.BasePredictionWriter: f"training never predicts. Run capsnet-predict, or {SCRIPT}",
}
ABSTRACT = (lightning.BaseFinetuning, lightning.ProgressBar)


def require_supported(callbacks: Iterable[Callback], module: LightningModule) -> None:
    for callback in callbacks:
        name = type(callback).__name__
        for kind, reason in REFUSED.items():
            if isinstance(callback, kind):
                raise InputError(f"{name} does not suit this command: {reason}.")
        if type(callback) in ABSTRACT:
            raise InputError(f"{name} does nothing by itself. Name a subclass of it.")
        if isinstance(callback, lightning.BackboneFinetuning) and not hasattr(module, "backbone"):
            raise InputError(
                f"{name} needs a `backbone` attribute, which {type(module).__name__} lacks. Add "
                "one in a subclass and name that with module._target_=, or subclass BaseFinetuning."
            )


def is_finetuned(trainer: Any) -> bool:
    return any(isinstance(each, lightning.BaseFinetuning) for each in trainer.callbacks)


def parameters_to_optimize(module: LightningModule) -> list[nn.Parameter]:
    """Frozen ones too, in case they thaw, unless a fine-tuning callback will add them itself."""
    with suppress(RuntimeError):  # the module has no trainer
        if is_finetuned(module.trainer):
            return [parameter for parameter in module.parameters() if parameter.requires_grad]
    return list(module.parameters())
