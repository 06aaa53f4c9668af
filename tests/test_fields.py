"""Each field's whole life through the commands: train, evaluate, predict, export and resume."""

import json
import re
import shutil
from typing import NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from lightning import Trainer

import capsnet
from capsnet.data import ArrayDataModule, ImageDataModule, Split, Splits
from capsnet.models import ArrayLinear
from capsnet.runs.checkpoint import Checkpoint
from capsnet.training import CapsuleModule
from tests import fields
from tests.commands import ROOT, TINY, refusal, run, train_on_two_nodes

QUICK = ["trainer.accelerator=cpu", "callbacks.dashboard.enabled=false", "logger=none"]
QUICK += ["data.batch_size=16", "data.min_epoch_size=320", "trainer.max_epochs=3"]
QUICK += ["trainer.limit_train_batches=20"]
FIELDS = {
    "signals": (fields.write_series, ["experiment=signals"]),
    "audio": (fields.write_sounds, ["experiment=audio"]),
    "scene": (fields.write_scene, ["experiment=hyperspectral", "data.patch=3"]),
    "marked": (fields.write_marked_series, ["experiment=signals", "model=linear_head"]),
    "xrays": (fields.write_marked_pictures, [*TINY, "data=folder", "data.shift=0"]),
}


class Trained(NamedTuple):
    name: str
    folder: object
    path: object
    arguments: list

    @property
    def run(self):
        return self.folder / "run"


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text(encoding="utf-8"))


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module", params=FIELDS)
def trained(request, tmp_path_factory):
    write, preset = FIELDS[request.param]
    path = write(folder := tmp_path_factory.mktemp(request.param))
    arguments = [*preset, *QUICK, f"data.path='{path}'"]
    run("train", *arguments, "hydra.run.dir=run", cwd=folder)
    return Trained(request.param, folder, path, arguments)


def test_it_learns_and_evaluation_gives_the_runs_figures(trained):
    run("evaluate", "ckpt_path=run", "hydra.run.dir=again", cwd=trained.folder)
    first, again = metrics(trained.run), metrics(trained.folder / "again")
    names = ["exact_match", "micro_f1"] if trained.name in ("marked", "xrays") else ["kappa"]
    assert first["test/auroc"] > 0.9
    for name in "count", "accuracy", "macro_f1", "auroc", *names:
        assert again[f"test/{name}"] == pytest.approx(first[f"test/{name}"])


def test_prediction_on_the_training_files_gives_the_runs_accuracy(trained):
    run(
        "predict", "ckpt_path=run", f"input={trained.path.name}", "output=a.csv", cwd=trained.folder
    )
    answers, rows = table(trained.folder / "a.csv"), table(trained.run / "split.csv")
    by_source = dict(zip(answers.path.str.replace("\\", "/"), answers.label, strict=True))
    within = f"{trained.path.name}/" * trained.path.is_dir()
    right = [
        set(by_source[within + row.source].split("|")) == set(row.label.split("|"))
        for row in rows[rows.split == "test"].itertuples()
    ]
    assert np.mean(right) == pytest.approx(metrics(trained.run)["test/accuracy"])


def test_the_exported_model_takes_the_datas_own_units(trained):
    run("export", "ckpt_path=run", "output=m.onnx", cwd=trained.folder)
    session, model = (
        onnxruntime.InferenceSession(trained.folder / "m.onnx"),
        capsnet.load(trained.run),
    )
    checkpoint, stored = Checkpoint.read(trained.run), session.get_modelmeta().custom_metadata_map
    spec = checkpoint.description.input
    assert spec.is_picture == (trained.name == "xrays")
    x = (spec.offset[0] + spec.scale[0] * torch.rand(3, *spec.shape)).float()
    np.testing.assert_allclose(
        session.run(["scores"], {"images": x.numpy()})[0], model(x).scores.detach(), atol=1e-4
    )
    assert json.loads(stored["calibration"]) == vars(checkpoint.calibration)


def test_resuming_is_exact(trained):
    same = [*trained.arguments, "schedule=constant", "test=false"]
    run("train", *same, "trainer.max_steps=27", "hydra.run.dir=whole", cwd=trained.folder)
    run("train", *same, "trainer.max_steps=7", "hydra.run.dir=parts", cwd=trained.folder)
    run("train", "resume=parts", "trainer.max_steps=27", cwd=trained.folder)
    whole, parts = (
        Checkpoint.read(trained.folder / name / "checkpoints/last.ckpt")
        for name in ("whole", "parts")
    )
    torch.testing.assert_close(parts.weights, whole.weights, rtol=0, atol=0)


def test_two_devices_score_every_example_once_with_the_same_thresholds(tmp_path):
    path = fields.write_marked_series(tmp_path)
    arguments = "experiment=signals", *QUICK, f"data.path='{path}'", "hydra.run.dir=run"
    train_on_two_nodes(*arguments, "data.folds=3", "data.fold=2", folders=[tmp_path] * 2)
    run("evaluate", "ckpt_path=run", "hydra.run.dir=again", cwd=tmp_path)
    first, again = metrics(tmp_path / "run"), metrics(tmp_path / "again")
    assert first["test/count"] == pytest.approx(160 / 3, abs=6)
    for name in "count", "exact_match", "micro_f1", "auroc":
        assert again[f"test/{name}"] == pytest.approx(first[f"test/{name}"])
    assert Checkpoint.read(tmp_path / "run").contents["results"]["val/macro_f1"] > 0.9


def test_prediction_takes_rows_without_labels_and_names_a_bad_file(tmp_path):
    x, y = fields.waves(90, channels=1)
    np.savetxt(tmp_path / "d.tsv", np.c_[y, x[:, 0]], delimiter="\t")
    run("train", "experiment=signals", *QUICK, "data.path=d.tsv", "hydra.run.dir=run", cwd=tmp_path)
    (new := tmp_path / "new").mkdir()
    np.savetxt(new / "bare.csv", x[:3, 0], delimiter=",")
    np.savetxt(new / "column.txt", x[1, 0])
    np.savetxt(new / "labelled.tsv", np.c_[y, x[:, 0]][:3], delimiter="\t")
    np.save(new / "many.npy", x[:3])
    np.save(new / "one.npy", x[2, 0])
    np.save(new / "wrong.npy", np.zeros((5, 3, 48)))
    error = refusal("predict", "ckpt_path=run", "input=new", "output=a.csv", cwd=tmp_path)
    assert re.search(r"Skipped: .*wrong.npy has the shape \[3, 48\], and not 1 channel", error)
    scores = capsnet.load(tmp_path / "run")(torch.tensor(x[:3])).scores.detach()
    found = pd.read_csv(tmp_path / "a.csv").filter(like="score:")
    np.testing.assert_allclose(found, scores[[0, 1, 2, 1, 0, 1, 2, 0, 1, 2, 2]], atol=1e-5)


class Bands(ImageDataModule):
    def read(self):
        labels = torch.arange(120) % 2
        x = torch.randn(120, 5, 20, 20, generator=torch.Generator().manual_seed(0))
        x[labels == 1, 4, 5:15] += 3
        rest, test = Split(1000 * x - 4000, labels).hold_out(20)
        return Splits(*rest.hold_out(20), test, ["plain", "striped"])


def test_floats_from_ones_own_data_module_train_the_papers_model_and_its_decoder(tmp_path):
    own = "data=base", "+data._target_=tests.test_fields.Bands"
    run(
        "train",
        *TINY,
        *QUICK,
        *own,
        "hydra.run.dir=run",
        cwd=tmp_path,
        env={"PYTHONPATH": str(ROOT)},
    )
    results = metrics(tmp_path / "run")
    assert results["test/accuracy"] == 1
    assert results["test/reconstruction"] < 5 * 20 * 20  # so its target lies in 0..1


def test_a_picture_model_refuses_series(tmp_path):
    path = fields.write_series(tmp_path)
    error = refusal(
        "train", "experiment=signals", "model=capsnet", f"data.path={path.name}", cwd=tmp_path
    )
    assert "model=array" in error


def test_under_ones_own_trainer_the_scale_and_the_task_reach_the_checkpoint(tmp_path):
    data = ArrayDataModule(fields.write_marked_series(tmp_path), batch_size=16)
    module = CapsuleModule(ArrayLinear((3, 24), 3))
    settings = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    (trainer := Trainer(accelerator="cpu", max_epochs=1, **settings)).fit(module, data)
    trainer.save_checkpoint(tmp_path / "m.ckpt")
    loaded, x = capsnet.load(tmp_path / "m.ckpt"), data.splits.test.images[:]
    assert loaded.input_mean_std[0].tolist() == pytest.approx(data.splits.input.offset)
    torch.testing.assert_close(scores := loaded(x).scores, module.eval()(x).scores)
    assert (scores.sum(dim=1) - 1).abs().min() > 0.01
    assert len(capsnet.load_calibration(tmp_path / "m.ckpt").thresholds) == 3


def test_a_stored_run_on_multi_label_series_scores_as_it_did_and_trains_on(tmp_path):
    stored = shutil.copytree(ROOT / "tests/fixtures/format_4_signals", tmp_path / "run")
    before = metrics(stored)
    fields.write_marked_series(tmp_path)
    run("evaluate", "ckpt_path=run", "hydra.run.dir=again", cwd=tmp_path)
    for name in "test/count", "test/exact_match", "test/macro_f1":
        assert metrics(tmp_path / "again")[name] == pytest.approx(before[name], abs=1e-5)
    run("train", "resume=run", "trainer.max_epochs=4", cwd=tmp_path)
    assert metrics(stored)["train/steps"] == before["train/steps"] + 50
