"""One training run, from its config to its metrics, with a record of how it went."""

import logging
from contextlib import suppress
from functools import partial
from typing import Any

from hydra.core.hydra_config import HydraConfig
from lightning import Callback, LightningModule, Trainer
from omegaconf import DictConfig
from torch.optim import Optimizer

from capsnet.errors import DivergedError
from capsnet.training.callbacks.stop_signals import StopSignals
from capsnet.training.experiment import Experiment
from capsnet.training.launch import signals
from capsnet.training.launch.provenance import describe_launch
from capsnet.training.launch.ranks import wait_for_ranks

log = logging.getLogger(__name__)


def run(config: DictConfig) -> tuple[Experiment, dict[str, float]]:
    """Train, then test the best checkpoint. Only the first rank writes."""
    experiment = Experiment.build(config)
    trainer, folder = experiment.trainer, experiment.folder
    recorder = _OnceRanksHaveStarted(experiment, config)
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    # After StopSignals, so that a signal does not cut its writing short, and before a user's.
    callbacks.insert([type(each) for each in callbacks].index(StopSignals) + 1, recorder)
    signals.end_at_once()  # there is nothing to save yet, and other ranks may never come
    if trainer.num_nodes > 1:
        log.info(f"Waiting for all {trainer.num_nodes} nodes to connect.")
    try:
        experiment.fit()
        metrics = experiment.test_best(config.test)
        if trainer.is_global_zero:
            folder.write_metrics(metrics)
            folder.update_record(status="finished")
    except Exception as error:
        if recorder.done:
            status = "stopped" if isinstance(error, signals.StoppedError) else "failed"
            with suppress(OSError):  # the disk may be what failed
                folder.update_record(status=status, error=str(error))
        if isinstance(error, signals.StoppedError | DivergedError):
            wait_for_ranks(trainer)
        raise
    wait_for_ranks(trainer)
    return experiment, metrics


class _OnceRanksHaveStarted(Callback):
    """Acts on the first rank. Until then, the others may still be reading the stored config."""

    def __init__(self, experiment: Experiment, config: DictConfig) -> None:
        self.experiment, self.config, self.done = experiment, config, False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.is_global_zero and not self.done:
            _begin(self.experiment, self.config)
            self.done = True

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
    if experiment.resuming:
        overrides = folder.read_overrides() + overrides
    stored = config.copy()
    stored.resume = None
    folder.save_config(stored, hydra, overrides)
    experiment.carry_over()
    launches = [*folder.read_record().get("launches", []), describe_launch(trainer)]
    folder.update_record(status="running", error=None, seed=config.seed, launches=launches)

    file = logging.FileHandler(folder.log, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(file)
    model = experiment.module.model
    parameters = sum(parameter.numel() for parameter in model.parameters())
    log.info(f"Data:  {experiment.data.splits}")
    log.info(f"Model: {type(model).__name__} with {parameters:,} parameters")
    verb = "Resuming" if experiment.resuming or experiment.carried else "Training"
    log.info(
        f"{verb} on {trainer.world_size} × "
        f"{trainer.strategy.root_device.type} in {trainer.precision}, seed {config.seed}"
    )
