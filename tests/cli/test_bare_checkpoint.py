"""A checkpoint that holds a model alone, with no data, history or fingerprints."""

import pytest

import capsnet
from capsnet.cli.figures import figures
from capsnet.cli.robustness import robustness
from capsnet.models import CapsNet
from tests.analysis.examples import EVERY_FIGURE
from tests.explorer.serving import served, subjects_of
from tests.inference.checkpoints import configured

DATA = "data=mnist_sample", "max_images=20"


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capsnet.save(CapsNet(stem_channels=8, primary_types=2, decoder=[16]), "bare.ckpt")
    return str(tmp_path / "bare.ckpt")


def test_it_is_drawn_on_the_data_that_is_named(bare, tmp_path):
    figures(configured("figures", *DATA, ckpt_path=bare))
    robustness(configured("robustness", *DATA, "steps=1", "max_images=60", ckpt_path=bare))
    drawn = {path.stem for path in tmp_path.glob("figures/*.png")}
    assert drawn == EVERY_FIGURE - {"learning_curves"} | {"robustness", "detection"}


def test_it_is_explored_with_data_or_without(bare):
    with served(subjects_of(*DATA, ckpt_path=bare)) as client:
        assert (client.mistakes()["count"], client.mistakes()["seen"]) == (20, 0)
    with served(subjects_of(ckpt_path=bare)) as client:
        assert "data=" in client.ask("about")["models"][0]["without"]["examples"]
        assert len(client.ask("example", row=0)["answers"][0]["scores"]) == 10
