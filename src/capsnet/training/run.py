"""One training run, from its config to its metrics, with a record of how it went."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from hydra.core.hydra_config import HydraConfig
from lightning import Callback, LightningModule, Trainer
from omegaconf import DictConfig
from torch.optim import Optimizer

from capsnet.core.devices import allow_tf32, keep_to_cpu_quota
from capsnet.core.internals import skip_destroy_at_exit
from capsnet.core.spreadsheet import write_csv
from capsnet.errors import DivergedError, InputError
from capsnet.runs.provenance import describe_launch
from capsnet.runs.split_file import write_split
from capsnet.training.callbacks.stop_signals import StopSignals
from capsnet.training.experiment import Experiment
from capsnet.training.launch import signals
from capsnet.training.launch.ranks import leave_together, watching_ranks
from capsnet.training.verdict import warnings_of_data, warnings_of_outcome

log = logging.getLogger(__name__)


def run(config: DictConfig) -> tuple[Experiment, dict[str, float]]:
    """Train, then test the best checkpoint. Only the first rank writes."""
    with ExitStack() as held:
        experiment = Experiment.build(config, held)
        if experiment.ended:
            _require_effect(experiment, config)
        allow_tf32(config.get("tf32"), experiment.trainer.strategy.root_device)
        keep_to_cpu_quota(experiment.trainer.num_devices)
        return experiment, _carry_out(experiment, config)


def _carry_out(experiment: Experiment, config: DictConfig) -> dict[str, float]:
    trainer, folder = experiment.trainer, experiment.folder
    recorder = _OnceRanksHaveStarted(experiment, config)
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    # After StopSignals, so that a signal does not cut its writing short, and before a user's.
    callbacks.insert([type(each) for each in callbacks].index(StopSignals) + 1, recorder)
    signals.end_at_once()  # there is nothing to save yet, and other ranks may never come
    if trainer.num_nodes > 1:
        log.info(f"Waiting for all {trainer.num_nodes} nodes to connect.")
    try:
        with watching_ranks(trainer, recorder.record_end):
            experiment.fit()
            metrics = experiment.test_best(config.test)
        if trainer.is_global_zero:
            warnings = recorder.warnings + warnings_of_outcome(experiment, metrics)
            _write_class_table(experiment, metrics)
            folder.write_metrics(metrics)
            folder.update_record(status="finished", warnings=warnings)
    except Exception as error:
        recorder.record_end(error)
        if isinstance(error, signals.StoppedError | DivergedError):
            leave_together(trainer)
        else:
            skip_destroy_at_exit()
        raise
    leave_together(trainer)
    return metrics


def _write_class_table(experiment: Experiment, metrics: Mapping[str, float]) -> None:
    folder = experiment.folder
    # A subclass may keep plain `Totals`, and several test loaders have no one table.
    by_class = getattr(experiment.module.totals["test"], "by_class", None)
    if by_class and "test/macro_f1" in metrics:
        write_csv(folder.classes, by_class.table(experiment.data.splits.class_names))
    elif folder.classes.exists() and "test/macro_f1" in folder.read_metrics():
        folder.classes.unlink()  # of the weights from before a resume


def _require_effect(experiment: Experiment, config: DictConfig) -> None:
    """Or the record of a run that trains no further would name settings that it never had."""
    changed = experiment.folder.changed_keys(config)
    changed = [key for key in changed if not (key == "test" and config.test)]
    if changed:
        raise InputError(
            f"{', '.join(changed)} would change nothing, since this run {experiment.ended}. "
            "Start a new run for other settings, or score this one with capsnet-evaluate."
        )


class _OnceRanksHaveStarted(Callback):
    """Acts on the first rank. Until then, the others may still be reading the stored config."""

    def __init__(self, experiment: Experiment, config: DictConfig) -> None:
        self.experiment, self.config, self.done = experiment, config, False
        self.warnings: list[str] = []

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.is_global_zero and not self.done:
            _begin(self.experiment, self.config)
            self.done = True
            self.warnings = warnings_of_data(self.experiment, self.config.test)
            for warning in self.warnings:  # now, in time to stop the run, and again at its end
                log.warning(f"Warning: {warning}")

    def record_end(self, error: Exception) -> None:
        if self.done:
            status = "stopped" if isinstance(error, signals.StoppedError) else "failed"
            diverged = isinstance(error, DivergedError)
            with suppress(OSError):  # the disk may be what failed
                self.experiment.folder.update_record(
                    status=status, error=str(error), diverged=diverged
                )

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        asked: Any = self.experiment.module.make_optimizer
        if trainer.is_global_zero and not any(_made_by(asked, each) for each in trainer.optimizers):
            log.warning("The module makes its own optimiser, so optimizer= and its keys are off.")


def _made_by(make: partial, optimizer: Optimizer) -> bool:
    numbers = {key: value for key, value in make.keywords.items() if isinstance(value, float)}
    return (not isinstance(make.func, type) or type(optimizer) is make.func) and all(
        optimizer.defaults.get(key, value) == value for key, value in numbers.items()
    )


def _begin(experiment: Experiment, config: DictConfig) -> None:
    folder, trainer, hydra = experiment.folder, experiment.trainer, HydraConfig.get()
    overrides = [each for each in hydra.overrides.task if not each.startswith("resume=")]
    launches = [describe_launch(trainer)]
    if config.resume:
        launches[:0] = folder.read_record().get("launches", [])
        if not folder.was_started_with(overrides):  # as a requeued job repeats them
            overrides[:0] = folder.read_overrides()
    model = experiment.module.model
    parameters = sum(parameter.numel() for parameter in model.parameters())
    facts = {"seed": config.seed, "parameters": parameters, "launches": launches}
    folder.update_record(status="running", error=None, diverged=False, warnings=[], **facts)
    stored = config.copy()
    stored.resume = None
    # A resume knows nothing of the groups that were first chosen.
    folder.save_config(stored, None if config.resume else hydra, overrides)
    if not (experiment.resuming and folder.split.exists()):
        write_split(experiment.data.stored or experiment.data.manifest, folder)
    experiment.carry_over()

    file = logging.FileHandler(folder.log, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(file)
    log.info(f"Data:  {experiment.data.splits}")
    for note in experiment.data.notes:
        log.info(f"       {note}")
    log.info(f"Model: {type(model).__name__} with {parameters:,} parameters")
    for line in experiment.origin.lines:
        log.info(line)
    verb = "Resuming" if experiment.resuming or experiment.carried else "Training"
    log.info(
        f"{verb} on {trainer.world_size} × "
        f"{trainer.strategy.root_device.type} in {trainer.precision}, seed {config.seed}"
    )
