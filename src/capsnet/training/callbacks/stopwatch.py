"""The clock behind `train/seconds` and `train/images_per_second`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Callback, Trainer


class Stopwatch(Callback):
    """`train/seconds` adds up across resumes. The rate leaves out the time of validation."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.lap = time.perf_counter()
        self.zero = self.lap - pl_module.history.results.setdefault("train/seconds", 0)

    on_train_start = on_fit_start

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if images := pl_module.history.results.pop("train/count", None):  # at a logging step
            since, self.lap = self.lap, time.perf_counter()
            rate = {"images_per_second": images / (self.lap - since)}
            pl_module.log_results("train", rate, trainer.global_step)

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.so_far = time.perf_counter() - self.lap

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.lap = time.perf_counter() - self.so_far

    def on_train_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        pl_module.history.results.pop("train/count", None)
        pl_module.history.results["train/seconds"] = time.perf_counter() - self.zero

    on_save_checkpoint = on_train_end

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.zero += (pause := time.perf_counter() - began)
        self.lap += pause
