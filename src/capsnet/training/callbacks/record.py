"""Logging a run's metrics, and keeping them in its checkpoints."""

from typing import Any

import torch
from lightning import Callback, Trainer

from capsnet.training.callbacks.stopwatch import Stopwatch

IN_THE_BAR = ("train/loss", "val/accuracy")


class Record(Callback):
    """Logs the module's `totals` as `train/*`, `val/*` and `test/*`, exact over all devices.

    What the user logs under those prefixes joins the results, and wins over ours of the same name.
    With several loaders, a name ends in `/dataloader_idx_N`, as in Lightning.

    Args:
        after_fit: Whether a later test belongs to the fit, and so is logged at its last step.
            Otherwise Lightning logs it, and `trainer.test` returns it.
    """

    def __init__(self, after_fit: bool = False) -> None:
        self.after_fit = after_fit
        self.results: dict[str, float] = {}  # the latest value of everything that was logged
        self.history: dict[str, list[tuple[int, float]]] = {}  # and every (step, value) of it
        self.exact: dict[str, float] = {}  # those results that are ours, and alike on all ranks
        self.by_loader: list[dict[str, float]] = []  # of the loaders that are done
        self.stopwatch = Stopwatch()
        self.last_logged = 0.0  # on the stopwatch

    @staticmethod
    def of(trainer: Any) -> "Record":
        return next(each for each in trainer.callbacks if isinstance(each, Record))

    @property
    def validated_at(self) -> int | None:
        """The step of the latest validation."""
        steps = [points[-1][0] for name, points in self.history.items() if name.startswith("val/")]
        return max(steps, default=None)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        for totals in pl_module.totals.values():  # a learning-rate search leaves its own in them
            totals.reset()
        self.stopwatch.start()
        self.last_logged = self.stopwatch.seconds

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: Any, optimizer: Any) -> None:
        # By the batch's end, a scheduler has moved on to the next step's.
        self.learning_rate = float(optimizer.param_groups[0]["lr"])

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step, every = trainer.global_step, max(trainer.log_every_n_steps, 1)  # type: ignore[attr-defined]
        due = (batch_idx + 1) % trainer.accumulate_grad_batches == 0 and step % every == 0
        last = batch_idx + 1 == trainer.num_training_batches or trainer.is_last_batch
        stops = trainer.should_stop and trainer.world_size == 1  # ranks have yet to agree on it
        if due or last or stops or step == trainer.max_steps:
            self._log_training(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.world_size > 1 and trainer.strategy.reduce_boolean_decision(
            trainer.should_stop, all=False
        ):
            self._log_training(trainer, pl_module)

    def _log_training(self, trainer: Trainer, pl_module: Any) -> None:
        """Log the means since the last time. Reading them waits for the device."""
        if results := pl_module.totals["train"].take():
            now = self.stopwatch.seconds
            results["images_per_second"] = results.pop("count") / (now - self.last_logged)
            if hasattr(self, "learning_rate"):
                results["learning_rate"] = self.learning_rate
            self.last_logged = now
            self._publish(trainer, "train", results)
        self._adopt(trainer, "train")

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.stopwatch.stop()

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.validation_began = self.stopwatch.seconds

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        while len(self.by_loader) < dataloader_idx:
            self.by_loader.append(pl_module.totals["test" if trainer.testing else "val"].take())

    on_test_batch_start = on_validation_batch_start

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        results = self._take(pl_module.totals["val"])
        if not trainer.sanity_checking:
            self._publish(trainer, "val", results)
            self.last_logged += self.stopwatch.seconds - self.validation_began

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._adopt(trainer, "val")

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._publish(trainer, "test", self._take(pl_module.totals["test"]))

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._adopt(trainer, "test")

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["results"] = self.results | {"train/seconds": self.stopwatch.seconds}
        checkpoint["history"] = self.history

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        self.results = dict(checkpoint.get("results", {}))
        self.history = checkpoint.get("history", {})
        self.stopwatch = Stopwatch(self.results.pop("train/seconds", 0.0))

    def _take(self, totals: Any) -> dict[str, float]:
        loaders, self.by_loader = [*self.by_loader, totals.take()], []
        ending = "/dataloader_idx_{}" if len(loaders) > 1 else ""
        return {k + ending.format(n): v for n, each in enumerate(loaders) for k, v in each.items()}

    def _theirs(self, trainer: Trainer, stage: str) -> set[str]:
        names = trainer.callback_metrics.keys() - self.exact.keys()
        return {name for name in names if name.startswith(f"{stage}/")}

    def _adopt(self, trainer: Trainer, stage: str) -> None:
        for name in sorted(self._theirs(trainer, stage)):
            self.results[name] = float(trainer.callback_metrics[name])
            self.history.setdefault(name, []).append((trainer.global_step, self.results[name]))

    def _publish(self, trainer: Trainer, stage: str, results: dict[str, float]) -> None:
        theirs = self._theirs(trainer, stage)
        named = {f"{stage}/{k}": v for k, v in results.items() if f"{stage}/{k}" not in theirs}
        self.results |= named
        self.exact |= named
        # By optimiser step, which unlike Lightning's own logging step is exact after a resume.
        by_step = self.after_fit or trainer.state.fn == "fit"
        for name, value in named.items():
            self.history.setdefault(name, []).append((trainer.global_step, value))
            trainer.lightning_module.log(
                name,
                torch.tensor(float(value)),  # on a GPU, the bar would wait for it at every step
                prog_bar=name in IN_THE_BAR,
                logger=False if by_step else None,
                add_dataloader_idx=False,
            )
        for logger in trainer.loggers if by_step else ():
            curves = {name: value for name, value in named.items() if "/count" not in name}
            logger.log_metrics(curves, trainer.global_step)
