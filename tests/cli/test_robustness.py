import csv

import torch
from torch.testing import assert_close

from capsnet.analysis.robustness import change
from tests.commands import TINY, refusal, run


def test_a_change_is_what_its_name_says():
    images = torch.rand(2, 1, 9, 9)
    assert_close(change(images), images)
    assert_close(change(images, rotation=90), images.rot90(dims=(2, 3)))
    assert_close(change(images, scale=0.5)[..., 2:7, 2:7], images[..., ::2, ::2])
    assert_close(change(images, shear=1)[..., 3, 1:], images[..., 3, :-1])  # leans right


def test_the_shipped_model_is_best_on_unchanged_digits(tmp_path):
    printed = run("robustness", "max_images=60", "format=[png,svg]", cwd=tmp_path).stdout
    assert "on 60 images (split=val)." in printed
    rows = csv.DictReader((tmp_path / "figures/robustness.csv").read_text().splitlines())
    accuracy = {(row["change"], float(row["amount"])): float(row["accuracy"]) for row in rows}
    assert accuracy["rotation", 0] == accuracy["scale", 1] == accuracy["shear", 0] > 0.95
    assert max(accuracy["rotation", -60], accuracy["rotation", 60]) < 0.7
    assert (tmp_path / "figures/robustness.png").exists()
    svg = (tmp_path / "figures/robustness.svg").read_text(encoding="utf-8")
    assert "Validation split: a random 60 of 420 images" in svg


def test_a_cnn_and_a_capsnet_share_a_plot(tmp_path):
    shared = [each for each in TINY if not each.startswith("model.")]
    placed = "data=affnist_style", "data.sample=true", "trainer.limit_test_batches=1"
    cnn = "model=cnn_small", "model.channels=[4,4]", "callbacks.dashboard.enabled=true"
    cnn += ("callbacks.dashboard.max_images=40",)
    result = run("train", *shared, *placed, *cnn, "hydra.run.dir=runs/cnn", cwd=tmp_path)
    assert "dashboard skips" not in result.stdout + result.stderr
    run("train", *TINY, *placed, "hydra.run.dir=runs/capsules", cwd=tmp_path)
    both = "ckpt_path=[runs/cnn,runs/capsules]"
    assert "upright" in run("robustness", both, "max_images=20", cwd=tmp_path).stdout
    rows = csv.DictReader((tmp_path / "figures/robustness.csv").read_text().splitlines())
    assert {row["model"] for row in rows} == {"cnn", "capsules"}
    trained_on = run("robustness", both, "max_images=20", "split=train", cwd=tmp_path)
    assert "of which 20 were" in trained_on.stdout
    assert "takes 1×40×40" in refusal("robustness", "ckpt_path=[null,runs/cnn]", cwd=tmp_path)
