"""The LightningModule. What is not about capsules is in `callbacks/`."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from capsnet.data.batches import as_batch, images_of
from capsnet.models import Output
from capsnet.runs.checkpoint import Description
from capsnet.tasks.metrics import answers_for, totals_by_stage
from capsnet.training import contracts
from capsnet.training.callbacks import missing_callbacks, parameters_to_optimize


class CapsuleModule(LightningModule):
    """Trains a model that returns an `Output`, on `(images, labels)` pairs or on a `Batch`.

    Args:
        loss: By default the paper's: margin + 0.0005 · reconstruction, if the model has a decoder.
        optimizer: Makes the optimiser from the parameters. `lr` replaces its learning rate.
        schedule: The fraction of the learning rate to use, given the step and the run's length.
        description: Stored in checkpoints, so that `capsnet.load` can rebuild the model.
        seed: If given, dropout follows from it and the step, so that resuming is exact.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: nn.Module | None = None,
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
        schedule: Callable[[int, float], float] | None = None,
        description: Description | None = None,
        seed: int | None = None,
        lr: float | None = None,
    ) -> None:
        super().__init__()
        self.model: Any = model
        self.loss = contracts.loss_for(model, loss)
        contracts.require_factories(optimizer, schedule)
        self.make_optimizer, self.lr, self.schedule = optimizer, lr, schedule
        self.description, self.seed = description, seed
        self.totals = totals_by_stage(self.loss.terms)
        self.all_totals = nn.ModuleList(self.totals.values())  # so that they move with the module

    def forward(self, images: Tensor) -> Output:
        return self.model(images)

    def step(self, batch: Any, stage: str) -> Tensor | None:
        images, labels, targets = as_batch(batch)
        if not len(labels):  # this device's part of a short last batch
            return None
        output = self(images)
        contracts.require_match(self, batch, output)
        drawn = None
        if self.loss.reconstruction_weight:
            # The true class picks the capsule in training, and the longest capsule otherwise.
            picked = labels if self.training else answers_for(output.scores, labels)
            drawn = self.model.decode(output.capsules, picked)
        terms = self.loss(output.scores, labels, drawn, targets)  # margin + 0.0005 · reconstruction
        self.totals[stage].update(output.scores, labels, terms)  # `Record` logs them
        return terms["loss"]

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        return self.step(batch, "train")

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor | None:
        return self.step(batch, "val")

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor | None:
        return self.step(batch, "test")

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Output:
        return self(images_of(batch))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings = {} if self.lr is None else {"lr": self.lr}
        return self.make_optimizer(parameters_to_optimize(self), **settings)

    def configure_callbacks(self) -> list[Callback]:
        return missing_callbacks(self, self.trainer)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.description is not None:
            checkpoint["capsnet"] = self.description.stored()
