"""The objects of one run: building and checking them, fitting, and testing the best weights."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning import Trainer, seed_everything
from omegaconf import DictConfig

from capsnet.core import internals
from capsnet.data import ImageDataModule
from capsnet.errors import InputError, require_between, require_counts, require_flags
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.training import resuming
from capsnet.training.build import build_callbacks, build_data, build_loggers, build_module
from capsnet.training.callbacks import BestCheckpoint, Finetune, missing_callbacks
from capsnet.training.callbacks.compatibility import require_supported
from capsnet.training.callbacks.exact_resume import ExactResume, passed_threshold
from capsnet.training.callbacks.health import HealthCheck
from capsnet.training.callbacks.labels import Labels
from capsnet.training.callbacks.monitors import (
    not_logged,
    require_monitored_terms,
    require_no_watcher,
)
from capsnet.training.callbacks.record import Record
from capsnet.training.initial_weights import Origin, initialize, read_donor
from capsnet.training.launch.devices import build_trainer
from capsnet.training.launch.memory import require_room
from capsnet.training.module import CapsuleModule
from capsnet.training.setting_types import require_types

log = logging.getLogger(__name__)


@dataclass
class Experiment:
    folder: RunFolder
    trainer: Trainer
    data: ImageDataModule
    module: CapsuleModule
    resuming: bool  # from the folder's last checkpoint,
    carried: Checkpoint | None = None  # or from this one, once `carry_over` has put it there
    ended: str | None = None  # why a resume will train no further
    same_test: bool = True  # as the resumed run began with
    origin: Origin = field(default_factory=Origin)  # of a new run's weights

    @classmethod
    def build(cls, config: DictConfig, held: ExitStack | None = None) -> "Experiment":
        """Build and check everything. The run folder gets only its lock, which goes in `held`."""
        require_types(config)
        require_counts(0, seed=config.seed)
        require_between(0, 2**32 - 1, seed=config.seed)
        require_flags(test=config.test)
        if not config.callbacks.get("last"):
            raise InputError("A run needs callbacks.last, which saves it when it is stopped.")
        seed_everything(config.seed, verbose=False)
        folder = RunFolder(config.paths.run_dir)
        start = resuming.read_start(config, folder)
        same_folder = start is not None and start.path == folder.last and bool(config.resume)

        loggers, callbacks = build_loggers(config, start), build_callbacks(config)
        trainer: Any = build_trainer(config.trainer, loggers, callbacks)
        if held is not None and trainer.is_global_zero:
            held.enter_context(folder.locked())
        if not config.resume and trainer.is_global_zero:
            folder.require_unused()

        data = build_data(config)
        donor = read_donor(config, data) if start is None else None
        if start is not None:
            resuming.restore_data(data, start, config, same_folder)
        require_room(config, data, trainer)
        data.check_training(trainer.world_size)
        _require_test(data, config)
        _require_validation(config.trainer, data.epoch_size // data.batch_size)
        if not len(data.splits.val):
            require_no_watcher(each for each in callbacks if not isinstance(each, BestCheckpoint))
            trainer.limit_val_batches = 0
        module = build_module(config, data, trainer.strategy.root_device.type == "mps")
        require_supported(callbacks, module)
        _require_in_folder(config.callbacks, folder)
        require_monitored_terms(callbacks, module.loss.terms)
        # Now, since a subclass's `configure_callbacks` may not ask for them.
        # They follow `Finetune`, whose parameter groups they are to find.
        first = int(isinstance(trainer.callbacks[0], Finetune))
        if first:
            trainer.callbacks[0].kept(module.model)  # refuses what does not fit, before a download
        trainer.callbacks[first:first] = missing_callbacks(module, trainer)
        trainer.callbacks.append(labels := Labels(data.splits))
        if start is None:
            origin = initialize(module.model, config, donor)
            return cls(folder, trainer, data, module, resuming=False, origin=origin)
        assert module.description is not None
        resuming.require_resumable(
            start, module.model, module.description, data, labels, same_folder
        )
        changed = resuming.changed_optimizer_settings(start, module.description)
        trainer.callbacks.insert(first, ExactResume(changed))
        if not same_folder:
            return cls(folder, trainer, data, module, resuming=False, carried=start)
        if trainer.is_global_zero and folder.best.exists():
            Checkpoint.read(folder.best)  # or damage would show only after the training
        ended, same_test = resuming.why_ended(start, trainer), labels.same_test(start.contents)
        return cls(folder, trainer, data, module, True, ended=ended, same_test=same_test)

    @property
    def record(self) -> Record:
        return Record.of(self.trainer)

    @property
    def diagnosis(self) -> str | None:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return next(each for each in callbacks if isinstance(each, HealthCheck)).diagnosis

    def carry_over(self) -> None:
        if self.carried is not None and self.module.description is not None:
            resuming.carry_over(self.carried, self.module.description, self.folder)

    def fit(self) -> None:
        path = self.folder.last if self.resuming or self.carried else None
        try:
            self.trainer.fit(self.module, datamodule=self.data, ckpt_path=path, weights_only=True)
        except ValueError as error:
            if str(error).startswith("Expected more than 1 value per channel"):
                raise InputError(
                    "Batch norm needs more than one image on each device. Raise data.batch_size."
                ) from error
            raise
        except RuntimeError as error:
            logged = self.trainer.callback_metrics
            for each in self.trainer.early_stopping_callbacks:
                if each.monitor not in logged and f"`{each.monitor}`" in str(error):
                    raise not_logged(each, list(logged)) from error
            raise
        stopping = self.trainer.early_stopping_callback
        if stopping is None or stopping.stopping_threshold is None:
            return
        if self.trainer.is_global_zero and not passed_threshold(stopping, self.record.results):
            log.warning(
                f"{stopping.monitor} never passed {stopping.stopping_threshold}, so this run is "
                "not matched with those that did. Train longer, or choose an easier "
                "callbacks.early_stopping.stopping_threshold."
            )

    def test_best(self, test: bool = True) -> dict[str, float]:
        """Leave the best weights in the model, test them once, and return the run's metrics."""
        trainer: Any = self.trainer
        module, record = self.module, self.record
        epochs = internals.batches_ever(trainer) / trainer.num_training_batches
        metrics = {name: value for name, value in record.results.items() if "train/" in name} | {
            "train/seconds": record.stopwatch.seconds,
            "train/steps": trainer.global_step,
            "train/epochs": epochs,
        }
        best = None
        if trainer.is_global_zero and self.folder.best.exists():
            checkpoint = Checkpoint.read(self.folder.best)
            best = checkpoint.contents["state_dict"], checkpoint.contents["results"]
        elif trainer.is_global_zero and not len(self.data.splits.val):
            log.info("No images are held out for validation, so the results are the last weights'.")
        elif trainer.is_global_zero and trainer.global_step and not trainer.fast_dev_run:
            log.warning(f"There is no {self.folder.best}, so the results are the last weights'.")
        # Sent to the other ranks, whose machines may not see this folder.
        if best := trainer.strategy.broadcast(best):
            module.load_state_dict(best[0])
            record.results = best[1]
        if test:
            trainer.test(module, datamodule=self.data, verbose=False)
        return record.results | metrics


def _require_validation(config: DictConfig, batches: int) -> None:
    """Lightning finds this out only once the run has begun to write."""
    interval, limit = config.val_check_interval, config.limit_train_batches
    if limit is not None:
        batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
    if config.check_val_every_n_epoch and isinstance(interval, int) and interval > batches:
        raise InputError(
            f"trainer.val_check_interval={interval} is more than the {batches} batches of an "
            "epoch. Lower it, or set trainer.check_val_every_n_epoch=null."
        )


def _require_test(data: ImageDataModule, config: DictConfig) -> None:
    if config.test and data.inherited and not len(data.splits.test):
        raise InputError(
            "init_from's model was trained or validated on every test image, so they cannot score "
            "this one. Choose other data=, or set test=false."
        )


def _require_in_folder(callbacks: DictConfig, folder: RunFolder) -> None:
    for name in "best", "last":
        given = (callbacks.get(name) or {}).get("dirpath", folder.last.parent)
        if Path(str(given)).expanduser().resolve() != folder.last.parent.resolve():
            raise InputError(
                f"Testing and resuming would not find a {name}.ckpt in {given}. Move the whole run "
                "with hydra.run.dir, or add a ModelCheckpoint of your own for copies."
            )
