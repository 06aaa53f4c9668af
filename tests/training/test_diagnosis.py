"""A run says when its accuracy means nothing, or less than it seems to."""

from dataclasses import replace

import pytest
import torch

from capsnet.data import SampleDataModule, Split
from capsnet.runs.folder import RunFolder
from capsnet.training.diagnosis import majority, of_data, of_outcome
from tests.commands import TINY, run
from tests.experiment import Experiment


def outcome(config, *overrides):
    experiment = Experiment.build(config(*TINY, *overrides))
    experiment.fit()
    return " ".join(of_outcome(experiment.trainer, experiment.test_best(False)))


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("trainer.max_epochs=0", ["untrained", "no step"]),
        ("optimizer.lr=0", ["untrained", "learning rate was 0"]),
        ("model.background=255", ["little or nothing", "scores 10.0%", "model.background"]),
        ("model.background=255 trainer.limit_val_batches=0", ["model.background"]),
        ("model.class_std=0", ["accuracy is 10.0%", "answers '0' every time", "have died"]),
        ("routing=attention loss=cross_entropy model.class_std=9", ["Use loss=capsule"]),
    ],
)
def test_a_model_that_learnt_nothing_is_told_why(config, override, words):
    warning = outcome(config, *override.split())
    assert all(each in warning for each in words), warning


def test_a_weight_average_that_trails_is_not_blamed_on_the_labels(config):
    slow = ["callbacks=ema", "callbacks.ema.decay=0.99999", "trainer.log_every_n_steps=10"]
    assert "lower callbacks.ema.decay" in outcome(config, *slow, "trainer.limit_train_batches=50")


def test_wrong_labels_are_not_blamed_on_a_weight_average_that_has_caught_up(config, monkeypatch):
    splits = SampleDataModule().splits
    splits = replace(splits, val=Split(splits.val.images, (splits.val.labels + 1) % 10))
    monkeypatch.setattr(SampleDataModule, "read", lambda _: splits)
    quick = ["callbacks=ema", "callbacks.ema.decay=0.5", "trainer.limit_train_batches=50"]
    assert "labels" in outcome(config, *quick, "trainer.log_every_n_steps=10")


def test_a_model_that_learnt_gets_no_warning(config):
    assert not outcome(config, "trainer.limit_train_batches=20")


def test_without_validation_images_the_training_accuracy_is_judged(config, monkeypatch):
    splits = SampleDataModule().splits
    monkeypatch.setattr(SampleDataModule, "read", lambda _: replace(splits, val=splits.val[:0]))
    assert "Its training accuracy is" in outcome(config, "model.class_std=0")


def test_a_few_validation_batches_of_one_class_hide_nothing(config, monkeypatch):
    splits = SampleDataModule().splits
    splits = replace(splits, val=splits.val[splits.val.labels.argsort()])
    monkeypatch.setattr(SampleDataModule, "read", lambda _: splits)
    always_0 = ["model.class_std=0", "data.batch_size=16", "trainer.limit_val_batches=1"]
    assert "accuracy is 10.0%" in outcome(config, *always_0)


def test_the_commonest_answer():
    images = torch.zeros(4, 1, 1, 1)
    assert majority(Split(images, torch.tensor([2, 0, 2, 2]))) == 3 / 4
    assert majority(Split(images, torch.tensor([[0, 1], [1, 0], [0, 2], [0, 3]]))) == 2 / 4


def test_scored_images_that_were_trained_on_are_counted(config, monkeypatch):
    splits = SampleDataModule().splits
    monkeypatch.setattr(SampleDataModule, "read", lambda _: splits)
    assert not Experiment.build(config(*TINY)).warnings()
    splits.test.images[:251] = splits.train.images[:251]
    splits.val.images[:3] = splits.train.images[-3:]
    splits.test.images[-5:] = splits.val.images[-5:]
    experiment = Experiment.build(config(*TINY))
    validation, test = experiment.warnings()
    assert validation.startswith("The split leaks: 3 of the 500 validation images are copies")
    assert test.startswith("The split leaks: 256 of the 1,000 test images")
    assert of_data(experiment.data, test=False) == [validation]


def test_a_warning_comes_last_and_is_kept(tmp_path):
    printed = run("train", *TINY, "optimizer.lr=0", "hydra.run.dir=run", cwd=tmp_path).stdout
    (warning,) = RunFolder(tmp_path / "run").read_record()["warnings"]
    assert printed.splitlines()[-1] == f"Warning: {warning}"
