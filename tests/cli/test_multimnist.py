"""A model of two objects goes through the same commands as any other."""

import csv

import pytest
import torch
from PIL import Image
from sklearn.metrics import f1_score

import capsnet
from capsnet.data import MultiMNISTDataModule
from capsnet.runs.folder import RunFolder
from tests.commands import TINY, run

FIGURES = {
    "reliability",
    "learning_curves",
    "confusion_matrix",
    "separation",
    "routing_health",
    "routing_map",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    pairs = "data=multimnist", "data.sample=true", "data.test_pairs=1"
    longer = "trainer.limit_train_batches=40", "callbacks.dashboard.enabled=true"
    longer += ("callbacks.dashboard.max_images=100",)
    result = run("train", *TINY, *pairs, *longer, "hydra.run.dir=run", cwd=folder)
    assert "dashboard skips" not in result.stdout + result.stderr
    assert "counting objects" in result.stdout
    return folder / "run"


@pytest.fixture(scope="module")
def pairs():
    return MultiMNISTDataModule("unused", sample=True, test_pairs=1).splits.test


def test_training_and_evaluation_agree_with_a_plain_count(trained, pairs, tmp_path):
    with torch.no_grad():
        answers = capsnet.load(trained)(pairs.images / 255).scores.topk(2).indices
    found = [len({*a} & {*b}) for a, b in zip(answers.tolist(), pairs.labels.tolist(), strict=True)]
    run("evaluate", f"ckpt_path={trained}", "hydra.run.dir=.", cwd=tmp_path)
    for folder in trained, tmp_path:
        metrics = RunFolder(folder).read_metrics()
        assert metrics["test/accuracy"] == pytest.approx(found.count(2) / len(found))
        assert metrics["test/object_accuracy"] == pytest.approx(sum(found) / len(found) / 2)
        present, answered = (torch.eye(10)[each].sum(dim=1) for each in (pairs.labels, answers))
        f1 = f1_score(present, answered, average="macro")
        assert metrics["test/macro_f1"] == pytest.approx(f1)
        assert "test/auroc" not in metrics


def test_the_figures_pull_the_digits_apart(trained, tmp_path):
    run("figures", f"ckpt_path={trained}", "example_class=3", "max_images=100", cwd=tmp_path)
    for folder in trained, tmp_path:
        assert {path.stem for path in (folder / "figures").iterdir()} == FIGURES


def test_predict_gives_both_digits(trained, pairs, tmp_path):
    Image.fromarray(pairs.images[0, 0].numpy()).save(tmp_path / "pair.png")
    with torch.no_grad():
        scores, digits = capsnet.load(trained)(pairs.images[:1] / 255).scores[0].topk(3)
    arguments = f"ckpt_path={trained}", "input=pair.png"

    words = run("predict", *arguments, "sheet=sheet.png", cwd=tmp_path).stdout.split()
    assert [words[0], words[3], words[-1]] == [*map(str, digits[:2].tolist()), "pair.png"]
    run("predict", *arguments, "output=answers.csv", cwd=tmp_path)
    (row,) = csv.DictReader((tmp_path / "answers.csv").read_text().splitlines())
    assert [int(row[key]) for key in ("label", "label_2", "runner_up")] == digits.tolist()
    assert float(row["score_2"]) == pytest.approx(scores[1].item(), abs=1e-5)
