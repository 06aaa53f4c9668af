import csv

import pytest
import torch
from torch.testing import assert_close

import capsnet
from capsnet.analysis.robustness import blurred, change, noisy
from capsnet.cli.robustness import robustness
from capsnet.errors import InputError
from tests.commands import TINY, refusal, run
from tests.inference.checkpoints import configured

BRIEFLY = "epsilons=0.2", "steps=3", "restarts=0"


def read(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_a_change_is_what_its_name_says():
    images = torch.rand(2, 1, 9, 9)
    assert_close(change(images), images)
    assert_close(change(images, rotation=90), images.rot90(dims=(2, 3)))
    assert_close(change(images, scale=0.5)[..., 2:7, 2:7], images[..., ::2, ::2])
    assert_close(change(images, shear=1)[..., 3, 1:], images[..., 3, :-1])  # leans right


def test_noise_and_blur_have_the_deviation_that_is_named():
    grey = torch.full((8, 1, 50, 50), 0.5)
    assert noisy(grey, 0.1, torch.Generator()).std() == pytest.approx(0.1, rel=0.03)
    assert noisy(grey, 9, torch.Generator()).aminmax() == (0, 1)
    dot = torch.zeros(1, 1, 21, 21)
    dot[..., 10, 10] = 1
    spread = blurred(dot, 1.5).sum(dim=2).flatten()
    assert spread @ torch.arange(-10.0, 11).square() == pytest.approx(1.5**2, rel=0.01)
    assert_close(blurred(grey[..., :2, :7], 3), grey[..., :2, :7])  # smaller than the kernel


def test_the_shipped_model_is_best_on_unchanged_digits(tmp_path):
    printed = run("robustness", "max_images=60", "format=[png,svg]", *BRIEFLY, cwd=tmp_path).stdout
    assert "on 60 images (split=val)." in printed
    rows = read(tmp_path / "figures/robustness.csv")
    assert list(rows[0]) == ["model", "change", "amount", "accuracy"]
    accuracy = {(row["change"], float(row["amount"])): float(row["accuracy"]) for row in rows}
    assert accuracy["rotation", 0] == accuracy["scale", 1] == accuracy["shear", 0] > 0.95
    assert max(accuracy["rotation", -60], accuracy["rotation", 60]) < 0.7
    for name, most in {"noise": 0.5, "blur": 3, "fgsm": 0.2, "pgd": 0.2}.items():
        assert accuracy[name, most] < 0.7 < accuracy[name, 0] == accuracy["rotation", 0]
    detected = read(tmp_path / "figures/detection.csv")
    assert [row["attack"] for row in detected] == ["fgsm", "pgd", "adaptive"]
    (false_alarms,) = {float(row["false_alarms"]) for row in detected}
    assert false_alarms == pytest.approx(0.05, abs=0.056)  # two standard errors, for 60 images
    assert all((tmp_path / f"figures/{name}.png").exists() for name in ("robustness", "detection"))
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
    printed = run("robustness", both, "max_images=20", *BRIEFLY, cwd=tmp_path).stdout
    assert "upright" in printed
    assert printed.count("It has no decoder") == 1
    rows = read(tmp_path / "figures/robustness.csv")
    assert {row["model"] for row in rows if row["change"] == "pgd"} == {"cnn", "capsules"}
    assert {row["model"] for row in read(tmp_path / "figures/detection.csv")} == {"capsules"}
    trained_on = run(
        "robustness", both, "max_images=20", "split=train", "curves=blur", cwd=tmp_path
    )
    assert {row["change"] for row in read(tmp_path / "figures/robustness.csv")} == {"blur"}
    assert "of which 20 were" in trained_on.stdout
    assert "takes 1×40×40" in refusal("robustness", "ckpt_path=[null,runs/cnn]", cwd=tmp_path)


def test_the_threshold_comes_from_validation_whichever_split_is_scored(tmp_path):
    for split, count in ("val", 4), ("train", 8):
        keys = "curves=detector", f"max_images={count}", f"split={split}", *BRIEFLY
        robustness(configured("robustness", *keys, output=tmp_path / split))
    assert len({row["threshold"] for path in tmp_path.glob("*/*.csv") for row in read(path)}) == 1


def test_a_model_that_hides_its_gradient_does_not_pass_for_robust(tmp_path, monkeypatch, capsys):
    kind = type(capsnet.load())
    forward, keys = kind.forward, ("curves=pgd", "max_images=4", *BRIEFLY)
    monkeypatch.setattr(kind, "forward", lambda self, x: forward(self, (x + x.detach()) / 2))
    robustness(configured("robustness", *keys, output=tmp_path))
    assert "may be less robust than these attacks show" in capsys.readouterr().err
    monkeypatch.setattr(kind, "forward", lambda self, x: forward(self, x.detach()))
    with pytest.raises(InputError, match="An attack needs a gradient"):
        robustness(configured("robustness", *keys, output=tmp_path))


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("curves=[pgd,fog]", "or detector, not 'fog'"),
        ("curves=[]", "curves must be rotation"),
        ("epsilons=8", "like 0.031 for 8/255"),
        ("epsilons=[0.1,8/255]", "like 0.031 for 8/255"),
        ("epsilons=[0]", "a number above 0"),
        ("steps=0", "steps must"),
        ("restarts=-1", "restarts must"),
        ("max_images=0", "max_images must"),
        ("batch_size=0", "batch_size must"),
    ],
)
def test_a_bad_key_is_refused_before_anything_is_written(tmp_path, key, cause):
    with pytest.raises(InputError, match=cause):
        robustness(configured("robustness", key, output=tmp_path / "figures"))
    assert not (tmp_path / "figures").exists()


def test_an_attacks_key_is_refused_without_an_attack(tmp_path):
    assert "steps is for attacks" in refusal("robustness", "curves=noise", "steps=5", cwd=tmp_path)


def test_an_earlier_commands_detection_goes_unless_it_was_edited(tmp_path):
    def files_after(curves):
        robustness(configured("robustness", *curves, "max_images=8", output=str(tmp_path)))
        return {path.name for path in tmp_path.iterdir()}

    assert "detection.csv" in files_after(["curves=[blur,detector]", *BRIEFLY])
    (tmp_path / "detection.png").write_bytes(b"edited")
    assert files_after(["curves=blur"]) == {"robustness.csv", "robustness.png", "detection.png"}
