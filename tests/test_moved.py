"""Programs and stored configs from earlier releases find what they name."""

from importlib import import_module
from importlib.resources import files

import numpy as np
import pytest
from hydra.utils import get_object

from capsnet.moved import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_an_earlier_module_name_is_the_module_itself(old, new):
    assert import_module(f"capsnet.{old}") is import_module(f"capsnet.{new}")


@pytest.mark.parametrize(
    "name",
    [
        "training.saving.BestCheckpoint",
        "training.saving.LastCheckpoint",
        "training.module.CapsuleModule",
        "analysis.routing.trace",
        "data.pictures.pictures_in",
        "layers.routing.DynamicRouting",
    ],
)
def test_an_earlier_target_is_found(name):
    assert get_object(f"capsnet.{name}").__name__ == name.rpartition(".")[2]


def test_the_bundled_digits_stay_where_programs_open_them():
    with np.load(files("capsnet") / "data/mnist_sample.npz") as sample:
        assert sample["images"].shape == (5000, 28, 28)
