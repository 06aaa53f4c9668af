"""Each logger gets the hyperparameters, and the figures if it takes images. All run offline."""

import sqlite3
from contextlib import closing

import yaml

from capsnet.runs.folder import RunFolder
from tests.analysis.examples import EVERY_FIGURE
from tests.commands import TINY, refusal, run

DRAWN = [*TINY, "callbacks.dashboard.enabled=true", "callbacks.dashboard.max_images=20"]
DRAWN += ["optimizer.lr=0.004", "hydra.run.dir=run"]


def test_three_loggers_at_once_and_a_resume(tmp_path):
    done = run("train", *DRAWN, "logger=[csv,wandb,mlflow]", cwd=tmp_path)
    assert "skips" not in done.stdout
    assert "Run summary" in done.stderr  # which W&B prints once it has confirmed every record
    folder = RunFolder(tmp_path / "run")
    first = folder.read_record()["logger_runs"]

    csv = yaml.safe_load((folder.path / "csv/version_0/hparams.yaml").read_text())
    assert (csv["optimizer.lr"], csv["model"]) == (0.004, "CapsNet")

    (offline,) = folder.path.glob("wandb/offline-run-*")
    pictures = {path.name.rsplit("_", 2)[0] for path in offline.rglob("*.png")}
    assert pictures == EVERY_FIGURE
    events = next(offline.glob("*.wandb")).read_bytes()
    for name in b"optimizer.lr", b"val/accuracy", b"test/accuracy":
        assert name in events

    assert {path.stem for path in tmp_path.glob("mlruns/**/figures/*.png")} == EVERY_FIGURE
    undrawn = "callbacks.dashboard.enabled=false"
    run("train", "resume=.", "trainer.max_epochs=2", undrawn, cwd=folder.path)
    assert folder.read_record()["logger_runs"] == first
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as store:
        assert store.execute("select status from runs").fetchall() == [("FINISHED",)]
        settings = dict(store.execute("select key, value from params"))
        steps = store.execute("select step from metrics where key = 'val/accuracy' order by step")
        assert steps.fetchall() == [(8,), (16,)]
    assert (settings["optimizer.lr"], settings["trainer.max_epochs"]) == ("0.004", "1")
    assert settings["launch_2/trainer.max_epochs"] == "2"


def test_a_service_that_cannot_start_is_a_short_error(tmp_path):
    keys = "logger=mlflow", "+logger.mlflow.run_id=absent"
    assert "MLFlowLogger cannot start" in refusal("train", *TINY, *keys, cwd=tmp_path)
