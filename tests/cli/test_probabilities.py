"""A run's calibration, from its validation to every command."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.functional.classification import binary_calibration_error

import capsnet
from capsnet.analysis.figures import reliability
from capsnet.analysis.observations import observe
from capsnet.data.splits import bundled_digits
from capsnet.errors import InputError
from capsnet.models import CapsNet
from capsnet.models.running import infer
from capsnet.runs.checkpoint import Checkpoint
from capsnet.tasks.calibration import Calibration
from capsnet.training import CapsuleModule
from tests.commands import ROOT, refusal, run

DIGITS = bundled_digits()


def fitted_on(split, model):
    return Calibration.fit(infer(model, [split.images / 255]).scores, split.labels[:, None])


def predicted(folder, *arguments):
    np.savez(folder / "test.npz", images=DIGITS.test.images[:, 0].numpy())
    done = run("predict", "input=test.npz", "output=answers.csv", *arguments, cwd=folder)
    return pd.read_csv(folder / "answers.csv"), done.stderr


def test_a_run_is_calibrated_on_its_validation_images(tiny_run):
    stored, expected = (
        capsnet.load_calibration(tiny_run),
        fitted_on(DIGITS.val, capsnet.load(tiny_run)),
    )
    scores = infer(capsnet.load(tiny_run), [DIGITS.test.images / 255]).scores
    assert stored.images == 500
    torch.testing.assert_close(
        *(c.probabilities(scores) for c in (stored, expected)), atol=2e-3, rtol=0
    )


def test_the_run_evaluation_prediction_and_the_figure_have_one_error(tiny_run, tmp_path):
    reported = json.loads((tiny_run / "metrics.json").read_bytes())["test/ece"]
    run("evaluate", f"ckpt_path={tiny_run}", "hydra.run.dir=scored", cwd=tmp_path)
    evaluated = json.loads((tmp_path / "scored/metrics.json").read_bytes())["test/ece"]
    table, _ = predicted(tmp_path, f"ckpt_path={tiny_run}")
    right = torch.tensor(table.label.to_numpy()) == DIGITS.test.labels
    outside = binary_calibration_error(torch.tensor(table.probability), right, n_bins=15).item()
    assert [reported, evaluated] == pytest.approx([outside] * 2, abs=1e-3)

    calibration = capsnet.load_calibration(tiny_run)
    assert (table.unsure == (table.probability < calibration.unsure_below)).all()
    seen = observe(capsnet.load(tiny_run), DIGITS.test, DIGITS.class_names, calibration=calibration)
    _, legend = reliability(seen).axes[0].get_legend_handles_labels()
    assert float(legend[1].removeprefix("Probability: ECE ")) == pytest.approx(outside, abs=2e-3)


def test_a_checkpoint_with_no_calibration_says_so_and_can_get_one(tiny_run, tmp_path):
    capsnet.save(capsnet.load(tiny_run), tmp_path / "saved.ckpt")
    table, message = predicted(tmp_path, "ckpt_path=saved.ckpt")
    assert table.probability.isna().all()
    assert (table.unsure == (table.score < 0.8)).all()
    assert "capsnet-calibrate" in message
    with pytest.raises(InputError, match="not calibrated"):
        capsnet.load_calibration(tmp_path / "saved.ckpt")

    arguments = "ckpt_path=saved.ckpt", "data=mnist_sample"
    assert "has met 4,000" in refusal("calibrate", *arguments, "split=all", cwd=tmp_path)
    assert "split" in refusal("calibrate", *arguments, "split=test", cwd=tmp_path)
    assert "input" in refusal("calibrate", *arguments, "output=saved.ckpt", cwd=tmp_path)
    run("calibrate", *arguments, cwd=tmp_path)
    new, expected = (
        predicted(tmp_path, f"ckpt_path={x}")[0] for x in ("calibrated.ckpt", tiny_run)
    )
    np.testing.assert_allclose(new.probability, expected.probability, atol=2e-3)


def test_images_that_calibrate_must_be_readable_and_then_test_nothing(tmp_path):
    for folder, names in ("scans", "38"), ("swapped", "83"):
        for digit, name in zip([3, 8], names, strict=True):
            (tmp_path / folder / name).mkdir(parents=True)
            for number, image in enumerate(DIGITS.test.images[DIGITS.test.labels == digit][:3]):
                moved = image[0].roll(1, 0).numpy()  # and so new to the shipped model
                Image.fromarray(moved).save(tmp_path / folder / name / f"{number}.png")
    swapped, scans = (("data=folder", f"data.path={x}") for x in ("swapped", "scans"))
    assert "their labels" in refusal("calibrate", *swapped, "split=all", cwd=tmp_path)
    assert "so few" in run("calibrate", *scans, "split=all", cwd=tmp_path).stderr
    message = refusal("evaluate", "ckpt_path=calibrated.ckpt", *scans, cwd=tmp_path)
    assert "validated on all 6" in message


def test_a_run_of_an_earlier_release_can_be_calibrated(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format_3", tmp_path / "old")
    (best,) = (tmp_path / "old").rglob("best.ckpt")
    before = Checkpoint.read(best)
    run("calibrate", f"ckpt_path={best}", cwd=tmp_path / "old")
    after = Checkpoint.read(tmp_path / "old/calibrated.ckpt")
    assert before.calibration is None
    assert after.calibration.images == len(before.description.fingerprints["val"])
    torch.testing.assert_close(after.weights, before.weights)


def test_the_manuals_lines_give_the_probabilities_of_an_exported_model(
    tiny_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.chdir(tmp_path)
    run("export", f"ckpt_path={tiny_run}", "output=model.onnx", cwd=tmp_path)
    manual = (ROOT / "docs/inference.md").read_text(encoding="utf-8")
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", manual, re.S) if "onnxruntime" in x)
    images = DIGITS.test.images[:50] / 255
    exec(code, found := {"images": images.numpy()})
    expected = capsnet.load_calibration(tiny_run).probabilities(
        capsnet.load(tiny_run)(images).scores
    )
    np.testing.assert_allclose(found["probabilities"], expected.detach(), atol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_only_the_weights_that_were_validated_keep_a_calibration(tmp_path):
    def loader(split):
        return DataLoader(TensorDataset(split.images[::10] / 255, split.labels[::10]), 25)

    def trained(*loaders):
        options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = Trainer(accelerator="cpu", max_epochs=1, **options)
        trainer.fit(module, loader(DIGITS.train), *loaders)
        trainer.save_checkpoint(tmp_path / "own.ckpt")
        (results,) = trainer.test(module, loader(DIGITS.test), verbose=False)
        return Checkpoint.read(tmp_path / "own.ckpt").calibration, results

    module = CapsuleModule(CapsNet(stem_channels=4, primary_types=2, decoder=None))
    calibration, results = trained([loader(DIGITS.val), loader(DIGITS.test)])
    assert calibration.images == 50  # of the first loader
    assert "test/ece" in results
    assert trained()[0] is None
