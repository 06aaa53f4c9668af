"""The LightningModule."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor, nn

from capsnet.checkpoint import Description
from capsnet.data import Batch
from capsnet.losses import CapsuleLoss, CrossEntropyLoss
from capsnet.training.callbacks import health
from capsnet.training.callbacks.stopwatch import Stopwatch
from capsnet.training.metrics import Totals, answers_for
from capsnet.training.schedules import exponential

log = logging.getLogger(__name__)


class CapsuleModule(LightningModule):
    """Trains a model that returns an `Output`, on a `Batch` at a time.

    Args:
        loss: By default the paper's, margin + 0.0005 · reconstruction.
        optimizer: Makes the optimiser from the parameters.
        schedule: The share of the optimiser's rate to use, given the step and the run's length.
        description: Stored in checkpoints, so that `capsnet.load` can rebuild the model.
        seed: Decides random layers such as dropout, together with the step.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: CapsuleLoss | CrossEntropyLoss | None = None,
        optimizer: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer] = torch.optim.Adam,
        schedule: Callable[[int, float], float] = exponential,
        description: Description | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.model: Any = model
        self.loss = CapsuleLoss() if loss is None else loss
        self.make_optimizer, self.schedule = optimizer, schedule
        self.description, self.seed = description, seed
        self.train_totals = Totals(self.loss.terms)
        self.eval_totals = Totals([*self.loss.terms, "shortest", "longest"])
        self.stopwatch = Stopwatch()
        self.results: dict[str, float] = {}  # the latest value of everything that was logged
        self.history: dict[str, list[tuple[int, float]]] = {}  # and every (step, value) of it
        self.diagnosis: str | None = None
        self.last_logged = 0.0  # on the stopwatch

    def forward(self, images: Tensor) -> Any:
        return self.model(images)

    def score(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The scores [B,J], and the loss with its terms."""
        output = self.model(batch.images)
        reconstructions = None
        if self.loss.reconstruction_weight:
            # The true class picks the capsule in training, and the longest capsule otherwise.
            picked = batch.labels if self.training else answers_for(output.scores, batch.labels)
            reconstructions = self.model.decode(output.capsules, picked)
        return output.scores, self.loss(output.scores, batch.labels, reconstructions, batch.targets)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.make_optimizer(self.model.parameters())
        self.settings = [dict(group) for group in optimizer.param_groups]
        return optimizer

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return self.trainer.optimizers[0].param_groups

    def on_train_start(self) -> None:
        self.total_steps = self.trainer.estimated_stepping_batches
        if self.total_steps < 0:
            self.total_steps = math.inf
        # A resume has just restored the optimiser's old settings over the config's.
        for group, settings in zip(self.param_groups, self.settings, strict=True):
            group.update(settings)
        self.stopwatch.start()
        self.last_logged = self.stopwatch.seconds

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Both the rate and the random state follow from the step, so resuming restores them.
        share = self.schedule(self.global_step, self.total_steps)
        for group, settings in zip(self.param_groups, self.settings, strict=True):
            group["lr"] = settings["lr"] * share
        key = [self.seed, self.current_epoch, batch_idx, self.global_rank]
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        scores, terms = self.score(batch)
        self.train_totals.update(scores.detach(), batch.labels, terms)
        return terms["loss"]

    def configure_callbacks(self) -> Callback:
        # As a callback this runs before a checkpoint is saved. The module's own hook runs after.
        return LambdaCallback(on_train_batch_end=lambda *call: self._end_batch(batch_idx=call[-1]))

    def _end_batch(self, batch_idx: int) -> None:
        trainer: Any = self.trainer
        if self.global_step >= trainer.max_steps > 0:
            trainer.should_stop = True  # makes Lightning validate a run that ends mid-epoch
        stepped = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        due = stepped and self.global_step % max(trainer.log_every_n_steps, 1) == 0
        if due or batch_idx + 1 == trainer.num_training_batches or trainer.should_stop:
            self._log_training()

    def on_train_end(self) -> None:
        self.stopwatch.stop()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        if not len(batch.labels):  # this rank's share of a short last batch
            self.eval_totals.update(batch.labels, batch.labels, {})
            return
        scores, terms = self.score(batch)
        extremes = {"shortest": scores.amin(dim=1).mean(), "longest": scores.amax(dim=1).mean()}
        self.eval_totals.update(scores, batch.labels, terms | extremes)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_start(self) -> None:
        self.validation_began = self.stopwatch.seconds

    def on_validation_epoch_end(self) -> None:
        results = self.eval_totals.take()
        if self.trainer.sanity_checking:
            return
        health.require_finite(results["loss"], "The validation loss", self.global_step)
        self.diagnosis = health.diagnose(results) if "margin" in results else None
        if self.diagnosis and self.trainer.is_global_zero:
            log.warning(self.diagnosis)
        self._publish("val", results)
        self.last_logged += self.stopwatch.seconds - self.validation_began

    def on_test_epoch_end(self) -> None:
        self._publish("test", self.eval_totals.take())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name, weight in self.model.named_parameters():
            health.require_finite(float(weight.detach().sum()), name, self.global_step)
        checkpoint["results"] = self.results | {"train/seconds": self.stopwatch.seconds}
        checkpoint["history"] = self.history
        if self.description is not None:
            checkpoint["capsnet"] = self.description.stored()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.results = dict(checkpoint["results"])
        self.history = checkpoint.get("history", {})
        self.stopwatch = Stopwatch(self.results.pop("train/seconds"))

    def _log_training(self) -> None:
        """Log the means since the last call. Reading them waits for the device."""
        results = self.train_totals.take()
        health.require_finite(results["loss"], "The loss", self.global_step)
        now = self.stopwatch.seconds
        results["images_per_second"] = results.pop("count") / (now - self.last_logged)
        results["learning_rate"] = self.param_groups[0]["lr"]
        self.last_logged = now
        self._publish("train", results)

    def _publish(self, stage: str, results: Mapping[str, float]) -> None:
        hidden = ("shortest", "longest")
        named = {f"{stage}/{name}": results[name] for name in results if name not in hidden}
        self.results |= named
        for name, value in named.items():  # for callbacks and the progress bar
            self.history.setdefault(name, []).append((self.global_step, value))
            shown = name in ("train/loss", "val/accuracy")
            self.log(name, float(value), prog_bar=shown, logger=False)
        # By optimiser step, which unlike Lightning's own logging step is exact after a resume.
        for logger in self.loggers:
            logger.log_metrics(
                {k: v for k, v in named.items() if "/count" not in k}, self.global_step
            )
