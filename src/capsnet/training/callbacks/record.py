"""Writing the run folder: the config and the split at the start, and the outcome at the end."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from lightning import Callback, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from omegaconf import DictConfig

from capsnet.core import internals
from capsnet.core.files import remove, write_atomically
from capsnet.core.spreadsheet import write_csv
from capsnet.errors import DivergedError
from capsnet.models.cost import Cost
from capsnet.runs.card import write_card
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.runs.provenance import describe_launch, git_diff
from capsnet.runs.split_file import write_split
from capsnet.training import diagnosis
from capsnet.training.launch import signals
from capsnet.training.launch.ranks import supervising_ranks
from capsnet.training.loggers import log_hyperparameters, run_names

if TYPE_CHECKING:
    from capsnet.training.resuming import Start

log = logging.getLogger(__name__)


class RunRecord(Callback):
    """Only the first rank writes, and only once the others have read the stored config."""

    def __init__(self, run_dir: str) -> None:
        self.folder = RunFolder(run_dir)
        self.warnings: list[str] | None = None  # a list once this rank has begun to write

    @staticmethod
    def of(trainer: Any) -> "RunRecord":
        return next(each for each in trainer.callbacks if isinstance(each, RunRecord))

    @contextmanager
    def recording(self, trainer: Trainer, config: DictConfig, start: "Start") -> Iterator[None]:
        self.config, self.start = config, start
        with ExitStack() as held:
            if trainer.is_global_zero:
                held.enter_context(self.folder.locked())
                if not config.resume:
                    self.folder.require_unused()
            with supervising_ranks(trainer, self._record_failure):
                yield
                if trainer.is_global_zero:
                    self._finish(trainer, trainer.lightning_module)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit" or not trainer.is_global_zero:
            return
        data, model = trainer.datamodule, pl_module.model
        cost = Cost.of(model, data.splits.image_shape)
        self._store(trainer, cost)
        self.warnings = diagnosis.of_data(data, self.config.test) + self.start.warnings

        file = logging.FileHandler(self.folder.log, encoding="utf-8", errors="backslashreplace")
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logging.getLogger().addHandler(file)
        log.info("\n       ".join([f"Data:  {data.splits}", *data.notes]))
        summary = f"Model: {type(model).__name__} with {cost}"
        log.info("\n".join([summary, *self.start.notes]))
        log.info(
            f"{'Resuming' if self.start.resumed else 'Training'} on {trainer.world_size} × "
            f"{trainer.strategy.root_device.type} in {trainer.precision}, seed {self.config.seed}"
        )
        for warning in self.warnings:  # now, in time to stop the run, and again at its end
            log.warning(f"Warning: {warning}")

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            diagnosis.warn_of_unused_settings(trainer, pl_module)
            launch = len(self.folder.read_record().get("launches", []))
            for logger in trainer.loggers:
                log_hyperparameters(logger, pl_module.description.config, launch)

    # A subclass's hook may not call super(), and the run needs what ours does.

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        _call_if_overridden("on_validation_epoch_end", pl_module)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        _call_if_overridden("on_test_epoch_end", pl_module)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        _call_if_overridden("on_save_checkpoint", pl_module, checkpoint)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        _call_if_overridden("on_load_checkpoint", pl_module, checkpoint)

    def load_best_weights(self, trainer: Any) -> None:
        """Put them in the module, with their validation results beside the last training ones."""
        module, best = trainer.lightning_module, None
        last = module.history.latest(trainer) | {"train/steps": trainer.global_step}
        last["train/epochs"] = internals.batches_ever(trainer) / trainer.num_training_batches
        if trainer.is_global_zero and self.folder.best.exists():
            read = Checkpoint.read(self.folder.best)
            best = read.contents["state_dict"], read.contents["results"], read.calibration
        elif trainer.is_global_zero and not len(trainer.datamodule.splits.val):
            log.info("No images are held out for validation, so the results are the last weights'.")
        elif trainer.is_global_zero and trainer.global_step and not trainer.fast_dev_run:
            log.warning(f"There is no {self.folder.best}, so the results are the last weights'.")
        if trainer.is_global_zero:
            diagnosis.warn_of_missed_threshold(trainer, last)
        # Sent to the other ranks, whose machines may not see this folder.
        present = module.state_dict(), last, module.calibration
        state, results, module.calibration = trainer.strategy.broadcast(best) or present
        module.load_state_dict(state)
        module.history.results = results | {k: v for k, v in last.items() if "train/" in k}

    def _store(self, trainer: Any, cost: Cost) -> None:
        folder, config, hydra = self.folder, self.config, HydraConfig.get()
        typed = [x for x in hydra.overrides.task if not x.startswith(("resume=", "trust_code="))]
        launches = folder.read_record().get("launches", []) if config.resume else []
        launches.append(describe_launch(trainer.strategy.root_device, trainer.world_size))
        if config.resume and not folder.was_started_with(typed):  # as a requeued job repeats them
            typed[:0] = folder.read_overrides()
        if diff := git_diff():
            launches[-1]["diff"] = name = f"code/launch_{len(launches)}.diff"
            write_atomically(folder.path / name, diff)
        facts = {"seed": config.seed, **vars(cost), "launches": launches}
        facts["examples"] = trainer.datamodule.splits.input.noun
        facts["logger_runs"] = run_names(trainer.loggers)
        folder.update_record(status="running", error=None, diverged=False, warnings=[], **facts)
        # A resume knows nothing of the groups that were first chosen.
        folder.save_config(config, None if config.resume else hydra, typed)
        if not (self.start.in_place and folder.split.exists()):
            write_split(trainer.datamodule.stored or trainer.datamodule.manifest, folder)

    def _finish(self, trainer: Any, module: Any) -> None:
        folder, metrics = self.folder, module.history.latest(trainer, "test/")
        # A subclass may keep plain `Totals`, and several test loaders have no one table.
        by_class = getattr(module.totals["test"], "by_class", None)
        classes = []
        splits, tabled = trainer.datamodule.splits, {"test/macro_f1", "test/dice"}
        if by_class and tabled & metrics.keys():
            write_csv(folder.classes, classes := by_class.table(splits.class_names))
            if "test/dice" in metrics:
                sources = splits.test.images.rows.source
                write_csv(folder.cases, by_class.case_table(splits.class_names, sources))
        elif folder.classes.exists() and tabled & folder.read_metrics().keys():
            remove(folder.classes)  # of the weights from before a resume
            remove(folder.cases)
        warnings = [*(self.warnings or []), *diagnosis.of_outcome(trainer, metrics)]
        folder.write_metrics(metrics)
        folder.update_record(warnings=warnings)
        write_card(folder, module.description, module.calibration, classes)
        folder.update_record(status="finished")

    def _record_failure(self, error: Exception) -> None:
        if self.warnings is not None:
            status = "stopped" if isinstance(error, signals.StoppedError) else "failed"
            diverged = isinstance(error, DivergedError)
            with suppress(OSError):  # the disk may be what failed
                self.folder.update_record(status=status, error=str(error), diverged=diverged)


def _call_if_overridden(hook: str, module: Any, *arguments: object) -> None:
    from capsnet.training.module import CapsuleModule  # here, since it imports the callbacks

    if is_overridden(hook, module, CapsuleModule):
        getattr(CapsuleModule, hook)(module, *arguments)
