"""Training a pretrained backbone more gently than the head above it."""

import logging
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import BaseFinetuning
from torch import nn

from capsnet.core.internals import trainer_of
from capsnet.errors import InputError, require_between, require_counts, require_flags
from capsnet.training.scheduler import has_other_scheduler

log = logging.getLogger(__name__)


class Finetune(Callback):
    """Freezes the model's `backbone` or its first stages, and lowers its learning rate.

    What is frozen keeps its batch-norm statistics too. That follows from the epoch alone, so a
    resume needs no state. On several devices, use DDP with `find_unused_parameters=True`.

    Args:
        frozen: Never train the backbone.
        frozen_epochs: Train the head alone for so many epochs.
        frozen_stages: Never train so many of the backbone's `stages()`, counted from the input.
        lr_factor: The backbone's learning rate, as a fraction of the head's. By default it is the
            backbone's own `lr_factor`, or 1.
    """

    def __init__(
        self,
        frozen: bool = False,
        frozen_epochs: int = 0,
        frozen_stages: int = 0,
        lr_factor: float | None = None,
    ) -> None:
        require_flags(frozen=frozen)
        require_counts(0, frozen_epochs=frozen_epochs, frozen_stages=frozen_stages)
        require_between(0, lr_factor=lr_factor or 0)
        if frozen and (frozen_epochs or lr_factor is not None):
            raise InputError(
                "finetune.frozen=true never trains the backbone, so frozen_epochs and lr_factor "
                "have no use. Leave those out, or frozen."
            )
        self.frozen, self.frozen_epochs, self.frozen_stages = frozen, frozen_epochs, frozen_stages
        self.lr_factor = lr_factor

    def kept(self, model: Any) -> set[nn.Parameter]:
        """The parameters that are never trained."""
        if not isinstance(backbone := getattr(model, "backbone", None), nn.Module):
            raise InputError(
                f"finetune is for a model with a `backbone`, which {type(model).__name__} lacks. "
                "Use model=backbone, or set finetune=null."
            )
        if self.frozen or not self.frozen_stages:
            return set(backbone.parameters() if self.frozen else ())
        stages = model.backbone.stages() if hasattr(backbone, "stages") else []
        if self.frozen_stages > len(stages):
            raise InputError(
                f"finetune.frozen_stages={self.frozen_stages}, but this backbone has "
                f"{len(stages)} stages. Set it to {len(stages)} or less."
            )
        return {each for stage in stages[: self.frozen_stages] for each in stage}

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage == "fit":  # before DDP, which then exchanges no gradients for these
            for parameter in self.kept(pl_module.model):
                parameter.requires_grad_(False)

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        backbone = pl_module.model.backbone
        self.thawing = [each for each in backbone.parameters() if each.requires_grad]
        if 0 < (trainer.max_epochs or 0) <= self.frozen_epochs and trainer.is_global_zero:
            log.warning(
                f"The run ends within finetune.frozen_epochs={self.frozen_epochs}, so the backbone "
                "is never trained. Raise trainer.max_epochs to unfreeze it."
            )
        inside = set(backbone.parameters())
        factor = getattr(backbone, "lr_factor", 1) if self.lr_factor is None else self.lr_factor
        if has_other_scheduler(trainer):  # which has counted the groups and noted their rates
            if factor != 1:
                raise InputError(
                    "The module's own scheduler holds the learning rates. Give the backbone its "
                    "own group in configure_optimizers, and set finetune.lr_factor=1."
                )
            return
        schedulers = {x.scheduler.optimizer: x.scheduler for x in trainer.lr_scheduler_configs}
        for optimizer in trainer.optimizers:
            for group in list(optimizer.param_groups):
                if slow := [each for each in group["params"] if each in inside]:
                    group["params"] = [each for each in group["params"] if each not in inside]
                    lr = group.get("initial_lr", group["lr"]) * factor
                    optimizer.add_param_group(group | {"params": slow, "lr": lr, "initial_lr": lr})
                    if scheduler := schedulers.get(optimizer):
                        scheduler.base_lrs.append(lr)
                        scheduler.step()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        # Not at an epoch's start, which a resume may be past.
        self._set(pl_module.model.backbone, thawed=trainer.current_epoch >= self.frozen_epochs)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._set(pl_module.model.backbone, thawed=True)  # for a later fit

    def _set(self, backbone: nn.Module, thawed: bool) -> None:
        for parameter in self.thawing:
            parameter.requires_grad_(thawed)
        backbone.train()
        for layer in backbone.modules():
            if (own := list(layer.parameters())) and not any(each.requires_grad for each in own):
                layer.eval()


def is_finetuned(trainer: Any) -> bool:
    """Whether one of Lightning's own fine-tuning callbacks is at work."""
    return bool(trainer) and any(isinstance(each, BaseFinetuning) for each in trainer.callbacks)


def parameters_to_optimize(module: LightningModule) -> list[nn.Parameter]:
    """Frozen ones too, in case they thaw, unless such a callback will add them itself."""
    frozen_too = not is_finetuned(trainer_of(module))
    return [each for each in module.parameters() if frozen_too or each.requires_grad]
