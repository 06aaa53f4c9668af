"""Giving a best checkpoint to a run that `max_steps` ends in the middle of an epoch."""

from typing import Any

from lightning import Callback, Trainer


class FinalValidation(Callback):
    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step >= trainer.max_steps > 0:
            trainer.should_stop = True  # which makes Lightning validate
