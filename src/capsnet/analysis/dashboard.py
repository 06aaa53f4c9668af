"""The callback that makes a run worth looking at."""

import copy
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.seed import isolate_rng
from torch import nn

from capsnet.analysis.observations import Observations, observe, sample
from capsnet.analysis.routing import Health, routing_health
from capsnet.analysis.source import Source
from capsnet.core.files import write_atomically
from capsnet.data import ImageDataModule
from capsnet.data.batches import CaseBatches
from capsnet.errors import require_between, require_counts, require_flags
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.training.callbacks import Stopwatch
from capsnet.training.loggers import log_figure

log = logging.getLogger(__name__)


class Dashboard(Callback):
    """Logs routing health at each validation, and draws the best model's figures at the end.

    It works on the first rank alone, on a copy of the model and on validation images, so training
    goes exactly as it would without it. Whatever fails here is a warning. What needs matplotlib or
    TensorBoard is imported at first use, which most ranks never reach. Data with no
    validation split is shown by its training images, after each epoch.

    Args:
        run_dir: The run's folder, which holds the best checkpoint and gets `figures/`.
        every_minutes: How often the loggers also get the figures of the current weights.
        max_images: The most validation images that the final figures are drawn from.
    """

    def __init__(
        self,
        run_dir: str,
        enabled: bool = True,
        every_minutes: float = 10,
        max_images: int = 2000,
    ) -> None:
        require_between(0, every_minutes=every_minutes)
        require_counts(max_images=max_images)
        require_flags(enabled=enabled)
        self.folder, self.enabled = RunFolder(run_dir), enabled
        self.interval, self.max_images = 60 * every_minutes, max_images
        self.drawn_at = time.monotonic()
        self.warned: set[str] = set()

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self._is_on(trainer) and (writer := _writer(trainer)):
            with self._aside(trainer, "the config"):
                from capsnet.analysis import board

                board.write_layout(writer, pl_module.loss.terms)
                if pl_module.description is not None:
                    board.write_config(writer, pl_module.description.config, trainer.global_step)

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        # Now, since a callback may swap other weights in for the time of a validation.
        if not batch_idx and not trainer.sanity_checking:
            self._log_health(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if _lacks_validation(trainer):
            self._log_health(trainer, pl_module)

    def _log_health(self, trainer: Trainer, pl_module: Any) -> None:
        if not self._is_on(trainer) or not trainer.loggers:
            return
        writer = _writer(trainer)
        due = time.monotonic() - self.drawn_at >= self.interval
        with self._aside(trainer, "the routing health"):
            model = _copy(pl_module.model, trainer)
            if pl_module.input and pl_module.input.kind == "masks":
                self._draw(trainer, _overlays(model, trainer, 20, None) if due else {})
                return
            seen, health = _look(model, trainer, 1000 if due else 256, pl_module.calibration)
            if health is not None:
                for logger in trainer.loggers:
                    logger.log_metrics(health.scalars(), trainer.global_step)
            if writer:
                from capsnet.analysis import board

                board.write_histograms(writer, seen, health, trainer.global_step)
            if due:
                from capsnet.analysis.figures import gallery

                self._draw(trainer, gallery(seen, health, None))

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not self._is_on(trainer):
            return
        with self._aside(trainer, "the figures"):
            model, results = _copy(pl_module.model, trainer), pl_module.history.latest(trainer)
            seconds, calibration = results["train/seconds"], pl_module.calibration
            if self.folder.best.exists():
                best = Checkpoint.read(self.folder.best)
                model.load_state_dict(best.weights)
                results, calibration = best.contents["results"], best.calibration
            results = results | {"train/seconds": seconds}
            _log_results(trainer, results, "val/accuracy", "val/dice", "val/loss", "train/seconds")
            curves = pl_module.history.curves
            if pl_module.input and pl_module.input.kind == "masks":
                self._draw(trainer, _overlays(model, trainer, self.max_images, curves), final=True)
                return
            from capsnet.analysis.figures import gallery, omissions

            seen, health = _look(model, trainer, self.max_images, calibration)
            self._draw(trainer, chosen := gallery(seen, health, curves), final=True)
            for line in omissions(seen, chosen):
                log.info(line)
            if _lacks_validation(trainer):
                noun = seen.source.input.noun
                log.info(f"The figures show training {noun}, since none are held out.")
            if writer := _writer(trainer):
                from capsnet.analysis import board

                board.write_projector(writer, seen)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._is_on(trainer):
            with self._aside(trainer, "the test result"):
                results = pl_module.history.latest(trainer)
                _log_results(trainer, results, "test/accuracy", "test/dice")

    def _draw(self, trainer: Any, figures: Mapping[str, Any], final: bool = False) -> None:
        for name, draw in figures.items():
            with self._aside(trainer, f"{name}.png"):
                png = draw().png()
                if final:
                    write_atomically(self.folder.figures / f"{name}.png", png)
                for logger in trainer.loggers:
                    log_figure(logger, name, png, trainer.global_step)
            self.drawn_at = time.monotonic()

    def _is_on(self, trainer: Any) -> bool:
        return self.enabled and trainer.is_global_zero and not trainer.fast_dev_run

    @contextmanager
    def _aside(self, trainer: Any, what: str) -> Iterator[None]:
        """Work off the clock, leave the random state as it was, and survive a failure."""
        stopwatch = next(each for each in trainer.callbacks if isinstance(each, Stopwatch))
        with stopwatch.paused(), isolate_rng():
            try:
                yield
            except Exception as error:
                if what not in self.warned:
                    self.warned.add(what)
                    log.warning(f"The dashboard skips {what}: {type(error).__name__}: {error}")


def _writer(trainer: Trainer) -> Any:
    boards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
    return boards[0].experiment if boards else None


def _copy(model: nn.Module, trainer: Trainer) -> nn.Module:
    """A copy is not compiled, so new batch sizes and hooks cost no recompiling."""
    return copy.deepcopy(model).to(trainer.strategy.root_device).float().eval()


def _lacks_validation(trainer: Any) -> bool:
    data = trainer.datamodule
    return isinstance(data, ImageDataModule) and not len(data.splits.val)


def _overlays(model: Any, trainer: Any, limit: int, curves: Any) -> Mapping[str, Any]:
    from capsnet.analysis.figures.overlays import case_gallery

    splits = trainer.datamodule.splits
    cases = CaseBatches(splits.val.select(sample(len(splits.val), limit)), 1)
    line = Source("val", len(splits.val), splits.input).describe(len(cases))
    return case_gallery(model, cases, splits.class_names, line, curves)


def _look(model: Any, trainer: Any, limit: int, fitted: Any) -> tuple[Observations, Health | None]:
    data = trainer.datamodule
    splits = data.splits
    # All of it, where the loader would give this rank's share.
    name = "train" if _lacks_validation(trainer) else "val"
    split = getattr(splits, name)
    source = Source(name, len(split), splits.input)
    share = max(data.batch_size // trainer.world_size, 1)  # what is known to fit on one device
    some = split[sample(len(split), limit)]
    seen = observe(model, some, splits.class_names, share, splits.turns, source, fitted)
    health = routing_health(model, split, batch_size=share, source=source, calibration=fitted)
    return replace(seen, data=data), health


def _log_results(trainer: Trainer, results: Mapping[str, float], *names: str) -> None:
    """HPARAMS shows the last value of the first five scalars by name. Make those the outcome."""
    if writer := _writer(trainer):
        for name in names & results.keys():
            stage, metric = name.split("/")
            writer.add_scalar(f"result/{metric}_{stage}", results[name], trainer.global_step)
