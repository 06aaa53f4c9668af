"""Ending every run with a validation, so that its last steps can reach the best checkpoint."""

from typing import Any

from lightning import Callback, Trainer

from capsnet import lightning_internals as internals


class FinalValidation(Callback):
    """Comes after whatever may ask the trainer to stop, such as the timer of `max_time`."""

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        epochs_done = trainer.current_epoch + 1 == trainer.max_epochs
        last_batch = internals.batches_done(trainer) + 1 == trainer.num_training_batches
        if trainer.global_step >= trainer.max_steps > 0 or (epochs_done and last_batch):
            internals.drop_minimum_length(trainer)
            trainer.should_stop = True  # which makes Lightning validate,
        if trainer.should_stop and internals.may_stop(trainer):
            trainer.check_val_every_n_epoch = 1  # but only in an epoch that has validations
