"""A two-channel model with no validation split, through every command."""

import logging
from pathlib import Path

import pytest

from capsnet.cli.evaluate import evaluate
from capsnet.cli.figures import figures
from capsnet.cli.predict import predict
from capsnet.cli.robustness import robustness
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from tests import commands
from tests.data import norb
from tests.experiment import Experiment
from tests.inference.checkpoints import configured

DATA = ["data=smallnorb", "data.mirrors=[]", "data.viewpoints=novel_elevation"]
RUN = [*commands.TINY, *DATA, "data.val_toys=[]", "data.batch_size=8"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    norb.write(tmp_path / "data")


def test_the_last_weights_are_tested_resumed_scored_and_drawn(config, caplog, capsys, monkeypatch):
    drawn = []
    for module in "analysis", "cli":
        monkeypatch.setattr(
            f"capsnet.{module}.figures.gallery", lambda seen, *_: drawn.append(seen) or {}
        )
    Experiment.build(config(*RUN)).fit()
    more = ["trainer.max_epochs=2", "resume=run", "callbacks.dashboard.enabled=true"]
    resumed = Experiment.build(config(*RUN, *more))
    resumed.fit()
    metrics = resumed.test_best()
    assert (metrics["train/steps"], metrics["test/count"]) == (4, 4)
    assert not [name for name in metrics if name.startswith("val/")]
    assert not [each.message for each in caplog.records if each.levelno >= logging.WARNING]

    evaluate(configured("evaluate", "ckpt_path=run", "paths.run_dir=novel"))
    assert RunFolder("novel").read_metrics()["test/accuracy"] == metrics["test/accuracy"]
    familiar = [*DATA, "data.test_views=familiar", "paths.run_dir=familiar"]
    evaluate(configured("evaluate", "ckpt_path=run", *familiar))
    assert RunFolder("familiar").read_metrics()["test/count"] == 8
    with pytest.raises(InputError, match="val split is empty"):
        evaluate(configured("evaluate", "ckpt_path=run", "paths.run_dir=none", "split=val"))

    figures(configured("figures", "ckpt_path=run"))
    assert "Drew 16 images (split=train)" in capsys.readouterr().out
    assert [(len(seen), set(seen.turns)) for seen in drawn] == [(16, {"human", "car"})] * 2
    robustness(configured("robustness", "ckpt_path=run", "output=turned", "max_images=2"))
    assert Path("turned/robustness.csv").exists()
    with pytest.raises(InputError, match="stereo pairs"):
        predict(configured("predict", "ckpt_path=run", "input=toy.png"))


def test_early_stopping_needs_validation_images(config):
    with pytest.raises(InputError, match="EarlyStopping watches val/accuracy, and the data has no"):
        Experiment.build(config(*RUN, "callbacks=early_stopping"))


def test_two_ranks_need_none(tmp_path):
    output = commands.train_on_two_nodes(*RUN, "hydra.run.dir=run", folders=[tmp_path] * 2)
    assert "the results are the last weights'" in output
    assert RunFolder(tmp_path / "run").read_metrics()["test/count"] == 4


def test_the_viewpoint_preset_stops_on_familiar_views_and_tests_novel_ones(config):
    short = ["data.mirrors=[]", "data.batch_size=8", "trainer.accelerator=cpu"]
    short += ["callbacks.early_stopping.stopping_threshold=-1", "callbacks.dashboard.enabled=false"]
    experiment = Experiment.build(config("experiment=viewpoint", *short))
    experiment.fit()
    metrics = experiment.test_best()
    assert (metrics["train/epochs"], metrics["val/count"], metrics["test/count"]) == (1, 8, 4)
