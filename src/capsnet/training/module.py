"""The LightningModule: the step, its metrics, and the optimiser with its scheduler."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from capsnet.data.batches import Case, as_batch, images_of
from capsnet.errors import InputError
from capsnet.inference.sliding import segment
from capsnet.layers.routing.contract import offer
from capsnet.models import Output
from capsnet.models.normalization import Normalize, normalize_inputs
from capsnet.models.running import follow_task
from capsnet.runs.checkpoint import Description, stored_calibration
from capsnet.runs.migrate import upgrade_checkpoint
from capsnet.tasks.metrics import totals_by_stage
from capsnet.tasks.overlap import CaseTotals, overlap
from capsnet.tasks.task import task_of
from capsnet.training import contracts
from capsnet.training.callbacks.finetune import parameters_to_optimize
from capsnet.training.callbacks.seeding import SeedEachStep
from capsnet.training.description import describe_module
from capsnet.training.history import History, is_logging_step
from capsnet.training.scheduler import StepScheduler, update_progress


class CapsuleModule(LightningModule):
    """Trains a model that returns an `Output`, on `(images, labels)` pairs or on a `Batch`.

    Args:
        loss: By default the paper's: margin + 0.0005 · reconstruction, if the model has a decoder.
        optimizer: Makes the optimiser from the parameters. `lr` replaces its learning rate.
        schedule: The fraction of the learning rate to use, given the step and the run's length.
        description: How a checkpoint rebuilds the model. By default it is worked out as by
            `capsnet.save`, from the model and `class_names`.
        seed: If given, dropout follows from it and the step, so that resuming is exact.
        normalize: A mean and a standard deviation, by which the model is to normalise its images.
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
        class_names: Sequence[object] | None = None,
        normalize: Normalize | None = None,
    ) -> None:
        super().__init__()
        self.model: Any = model
        self.loss = contracts.loss_for(model, loss)
        contracts.require_factories(optimizer, schedule)
        self.make_optimizer, self.lr, self.schedule, self.seed = optimizer, lr, schedule, seed
        self.description, self.class_names = description, class_names
        if description and (class_names or normalize):
            raise InputError(
                "A run takes its class names from the data, and normalises in its model."
            )
        if normalize is not None:
            normalize_inputs(model, normalize)
        self.totals: dict[str, Any] = totals_by_stage(self.loss.terms)  # for train, val and test
        self.all_totals = nn.ModuleList(self.totals.values())  # so that they move with the module
        self.history = History()
        self.calibration: Any = None  # of these weights, by their last validation
        self.input = description.input if description else None

    def setup(self, stage: str) -> None:
        self.input = spec = contracts.input_of(self)
        if spec and spec.kind == "masks":
            self.totals = {stage: CaseTotals(self.loss.terms) for stage in self.totals}
            self.all_totals = nn.ModuleList(self.totals.values())
        elif spec and not spec.is_picture and not hasattr(self.model, "input_mean_std"):
            normalize_inputs(self.model, (spec.offset, spec.scale))

    def forward(self, images: Tensor) -> Output:
        return self.model(images)

    def step(self, batch: Any, stage: str) -> Tensor | None:
        if isinstance(batch, Case):  # only the test measures distances
            for answer, truth in zip(self.predict_step(batch, 0), batch.labels, strict=True):
                values = overlap(answer, truth, batch.classes, batch.spacing * (stage == "test"))
                self.totals[stage].add(batch.row, values)
            return None
        images, labels, targets = as_batch(batch)
        if not len(labels):  # this device's part of a short last batch
            return None
        follow_task(self.model, (task := task_of(labels)).name)
        output = self(images)
        contracts.require_match(self, batch, output)
        drawn = None
        if self.loss.reconstruction_weight:
            # The true class picks the capsule in training, and the longest capsule otherwise.
            picked = labels if self.training else task.decide(output.scores, labels)
            drawn = self.model.decode(output.capsules, picked)
            targets = self.input.shown(targets) if self.input else targets
        update_progress(self)  # for a loss that changes during the run
        # Margin + 0.0005 · reconstruction. A loss that names `capsules` gets those too.
        capsules = getattr(output, "capsules", None)
        terms = offer(self.loss, output.scores, labels, drawn, targets, capsules=capsules)
        if stage == "train":  # the weights are about to change
            self.calibration = None
        self.totals[stage].update(output.scores, labels, terms)
        return terms["loss"]

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        loss = self.step(batch, "train")
        if is_logging_step(self.trainer, batch_idx):  # no other step waits for a GPU
            lr = float(self.trainer.optimizers[0].param_groups[0]["lr"])
            results = self.totals["train"].take() | {"learning_rate": lr}
            self.log_results("train", results, self.global_step + 1)
        return loss

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor | None:
        return self.step(batch, "val")

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor | None:
        return self.step(batch, "test")

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        if isinstance(batch, Case):
            return [segment(self.model, image, batch.labels.shape[1:]) for image in batch.images]
        return self(images_of(batch))

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        contracts.note_range(self.model, batch)

    def on_validation_batch_start(
        self, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        totals = self.totals["test" if self.trainer.testing else "val"]
        self.totals["test"].calibration = self.calibration  # for test/ece, or the thresholds
        self.history.turn_to_loader(dataloader_idx, totals)

    on_test_batch_start = on_validation_batch_start

    def on_train_epoch_end(self) -> None:
        self.log_totals("train")  # what is left of an epoch that was cut short

    def on_validation_epoch_end(self) -> None:
        self.log_totals("val")

    def on_test_epoch_end(self) -> None:
        self.log_totals("test")

    def log_totals(self, stage: str) -> None:
        """Log the accuracy and the loss's terms since the last time, exact over all devices."""
        results = self.history.of_all_loaders(self.totals[stage])
        fitted = getattr(self.totals[stage], "fitted", [])  # one for each validation loader
        if not self.trainer.sanity_checking:
            self.calibration = fitted[0] if fitted else self.calibration
            self.log_results(stage, results, self.global_step)
        fitted.clear()

    def log_results(self, stage: str, results: Mapping[str, float], step: int) -> None:
        named = self.history.add(self.trainer, stage, results, step)
        fitting = self.trainer.state.fn == "fit"
        to_loggers = False if fitting else None
        for name, value in named.items():
            in_bar = name in ("train/loss", "val/accuracy", "val/dice")
            on_cpu = torch.tensor(value, dtype=torch.float32)  # which the bar reads without a wait
            self.log(name, on_cpu, prog_bar=in_bar, logger=to_loggers, add_dataloader_idx=False)
        if fitting and named:  # by optimiser step, since Lightning's own count slips in a resume
            for logger in self.loggers:
                logger.log_metrics({k: v for k, v in named.items() if "/count" not in k}, step)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """A subclass that overrides this gets the optimiser alone from it, to schedule its way."""
        settings = {} if self.lr is None else {"lr": self.lr}
        optimizer = self.make_optimizer(parameters_to_optimize(self), **settings)
        overridden = is_overridden("configure_optimizers", self, CapsuleModule)
        return optimizer if overridden else self.with_schedule(optimizer)

    def with_schedule(self, optimizer: torch.optim.Optimizer) -> OptimizerLRScheduler:
        if self.schedule is None:
            return optimizer
        scheduler = StepScheduler(optimizer, self.schedule, self.trainer)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def configure_callbacks(self) -> list[Callback]:
        return [] if self.seed is None else [SeedEachStep(self.seed)]

    def save_hyperparameters(self, *names: Any, **options: Any) -> None:
        """Leaves out our objects, which a checkpoint of plain values cannot hold."""
        ours = ["model", "loss", "optimizer", "schedule", "description"]
        ignored = options.pop("ignore", None) or []
        ignore = [*ours, *([ignored] if isinstance(ignored, str) else ignored)]
        super().save_hyperparameters(*names, ignore=ignore, frame=sys._getframe(1), **options)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"results": self.history.latest(self.trainer), "history": self.history.curves}
        checkpoint |= describe_module(self)
        checkpoint["calibration"] = self.calibration and vars(self.calibration)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "capsnet" in checkpoint:
            upgrade_checkpoint(checkpoint)
            stored = checkpoint["capsnet"]
            self.class_names = self.class_names or stored["class_names"]
            follow_task(self.model, stored["task"])
            if "normalize" in stored["preparation"]:
                normalize_inputs(self.model, stored["preparation"]["normalize"])
        self.calibration = stored_calibration(checkpoint)
        self.history.results = dict(checkpoint.get("results", {}))
        self.history.curves = checkpoint.get("history", {})
