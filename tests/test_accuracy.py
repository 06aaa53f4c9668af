"""The presets learn. These take minutes."""

from importlib.resources import files
from itertools import product

import numpy as np
import pytest
from PIL import Image

from capsnet.runs.folder import RunFolder
from tests.commands import run

ON_SAMPLE = ["data=mnist_sample", "trainer.max_epochs=4"]
LATER_ROUTINGS = ["em", "vb", "self", "inverted_attention", "random"]


@pytest.fixture
def accuracy_of(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")

    def train(*overrides):
        run("train", *overrides, "hydra.run.dir=run", cwd=tmp_path, fresh=True)
        return RunFolder(tmp_path / "run").read_metrics()["test/accuracy"]

    return train


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "least"),
    [
        (["experiment=demo"], 0.97),
        (ON_SAMPLE, 0.85),
        (["experiment=shared_routing", *ON_SAMPLE], 0.85),
        (["experiment=relu_primary", *ON_SAMPLE], 0.85),
        (["model=cnn_small", "data=mnist_sample", "trainer.max_epochs=5"], 0.93),
        (["model=efficient_capsnet", "data=mnist_sample", "trainer.max_epochs=5"], 0.93),
    ],
    ids=str,
)
def test_a_preset_reaches_its_accuracy(accuracy_of, overrides, least):
    assert accuracy_of(*overrides) >= least


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "routing"),
    [*product(["capsnet_pooled", "capsnet_small"], LATER_ROUTINGS), ("matrix", "em2")],
)
def test_a_later_routing_learns_the_sample(accuracy_of, model, routing):
    assert accuracy_of("experiment=demo", f"model={model}", f"routing={routing}") >= 0.9


def write_two_digit_numbers(root):
    """100 class folders of 50 images. Each bundled digit is used once on each side."""
    with np.load(files("capsnet.data") / "mnist_sample.npz") as sample:
        digits = [sample["images"][sample["labels"] == digit] for digit in range(10)]
    rng = np.random.default_rng(0)
    left, right = ([np.split(rng.permutation(each), 10) for each in digits] for _ in range(2))
    for tens, units in product(range(10), repeat=2):
        (folder := root / f"{tens}{units}").mkdir(parents=True)
        for index, pair in enumerate(np.concatenate([left[tens][units], right[units][tens]], 2)):
            picture = Image.fromarray(pair).resize((32, 32), Image.Resampling.BILINEAR)
            picture.save(folder / f"{index}.png")


@pytest.mark.slow
def test_a_hundred_classes_learn_with_the_defaults(tmp_path):
    write_two_digit_numbers(tmp_path / "numbers")
    overrides = ["experiment=demo", "data=folder", "data.path=numbers", "hydra.run.dir=run"]
    run("train", *overrides, cwd=tmp_path, fresh=True)
    assert RunFolder(tmp_path / "run").read_metrics()["test/accuracy"] >= 0.9
