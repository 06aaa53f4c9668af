"""The real `train`, halted where it would fit, so that a test can look at its objects first."""

from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from lightning import Trainer

from capsnet.training import build, checks, diagnosis
from capsnet.training.callbacks import RunRecord
from capsnet.training.train import train


class HaltedError(BaseException):
    pass


@dataclass
class Experiment:
    trainer: Trainer
    module: Any
    data: Any
    options: dict

    @classmethod
    def build(cls, config):
        def halt(trainer, module, data, **options):
            raise HaltedError(cls(trainer, module, data, options))

        try:
            with patch.object(Trainer, "fit", halt):
                train(config)
        except HaltedError as halted:
            return halted.args[0]

    @property
    def record(self):
        return RunRecord.of(self.trainer)

    @property
    def folder(self):
        return self.record.folder

    @property
    def start(self):
        return self.record.start

    @property
    def history(self):
        return self.module.history

    def fit(self):
        """Without the record's files and log, which need a command's Hydra."""
        with patch.object(RunRecord, "setup"), checks.explaining_failures(self.trainer):
            self.trainer.fit(self.module, self.data, **self.options)

    def warnings(self):
        return diagnosis.of_data(self.data, test=True) + self.start.warnings

    def test_best(self, test=True):
        self.record.load_best_weights(self.trainer)
        if test:
            self.trainer.test(self.module, self.data, verbose=False)
        return self.history.latest(self.trainer, "test/")


def build_module(config, data, trainer=None):
    """For data of the test's own."""
    loss = build.loss(config, data)
    model, description = build.model(config, data, loss)
    trainer = trainer or Trainer(accelerator="cpu", logger=False)
    return build.module(config, model, loss, description, trainer)
