"""The recipes of docs/make-it-yours.md and deep.md, followed as they are written."""

import re
import shlex
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from capsnet import load
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from tests import commands

PAGE, DEEP = (
    (commands.ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
    for name in ("make-it-yours", "deep")
)
SECTIONS = dict(part.split("\n", 1) for page in (PAGE, DEEP) for part in page.split("\n## ")[1:])
SHORT = [*commands.TINY[4:], "trainer.limit_train_batches=2", "trainer.log_every_n_steps=1"]


def blocks(heading):
    return re.findall(r"```\w+\n(.*?)```", SECTIONS[heading], re.DOTALL)


@pytest.fixture
def follow(tmp_path):
    """Save a recipe's files in a clone's `src` and `conf`, and run its command."""

    def follow(heading, *overrides):
        shutil.copytree(commands.ROOT / "conf", tmp_path / "conf")
        (tmp_path / "src").mkdir()
        *files, command = blocks(heading)
        names = re.findall(r"\sas\s`(\S+)`:\n\n```", SECTIONS[heading])
        for name, text in zip(names, files, strict=True):
            (tmp_path / name).write_text(text, encoding="utf-8")
        keys = [*shlex.split(command)[2:], *SHORT, *overrides, "hydra.run.dir=run"]
        path = f"--config-path={tmp_path / 'conf'}"
        commands.run("train", path, *keys, cwd=tmp_path, env={"PYTHONPATH": "src"})
        return RunFolder(tmp_path / "run")

    return follow


def curve(folder, tag):
    return [each.value for each in EventAccumulator(str(folder.tensorboard)).Reload().Scalars(tag)]


def test_the_files_to_edit_exist():
    names = re.findall(r"`(\S+\.py)`", SECTIONS["Edit the maths"])
    assert len(names) == 13
    assert all((commands.ROOT / "src/capsnet" / name).exists() for name in names)


def test_routing_with_activations(follow, tmp_path, monkeypatch):
    folder = follow("Routing with activations", "model.types=[3,3]", "trainer.limit_val_batches=1")
    monkeypatch.syspath_prepend(tmp_path / "src")
    layers = load(folder.path, trust_code=True).routed
    assert {type(layer.routing).__name__ for layer in layers} == {"SphericalRouting"}
    assert {layer.routing.iterations for layer in layers} == {2}


def test_a_routing_algorithm(follow, tmp_path, monkeypatch):
    folder = follow("A routing algorithm", *commands.TINY[1:4])
    with pytest.raises(InputError, match="trust_code"):
        load(folder.path)
    monkeypatch.syspath_prepend(tmp_path / "src")
    assert type(load(folder.path, trust_code=True).classes.routing).__name__ == "CosineRouting"


def test_a_model(follow):
    drawn = ["callbacks.dashboard.enabled=true", "callbacks.dashboard.max_images=20"]
    folder = follow("A model", *drawn)
    figures = {path.stem for path in folder.figures.iterdir()}
    assert figures >= {"routing_map", "routing_map_parts", "routing_health_parts", "perturbations"}
    tags = EventAccumulator(str(folder.tensorboard)).Reload().Tags()
    assert "routing/parts/dead_capsules" in tags["scalars"]
    assert "couplings/parts/iteration_3" in tags["histograms"]


def test_a_stack_from_config(follow):
    drawn = ["callbacks.dashboard.enabled=true", "callbacks.dashboard.max_images=20"]
    folder = follow("A stack from config", *drawn)
    assert sum(hasattr(layer, "routing") for layer in load(folder.path).layers) == 3
    assert len([*folder.figures.glob("routing_map*")]) == 3


def test_a_loss(follow):
    folder = follow("A loss", *commands.TINY[1:4])
    loss, margin, drawn, length = (
        torch.tensor(curve(folder, f"train/{name}"))
        for name in ("loss", "margin", "reconstruction", "length")
    )
    progress = (loss - margin - 0.0005 * drawn) / (0.01 * length)
    assert progress.tolist() == pytest.approx([0, 0.5], abs=1e-3)
    assert folder.read_metrics()["test/length"] > 0


def test_a_data_set(follow):
    assert follow("A data set", *commands.TINY[1:4]).read_metrics()["test/count"] == 100


def test_a_callback(follow):
    norms = curve(follow("A callback", *commands.TINY[1:4]), "train/gradient_norm")
    assert len(norms) == 2
    assert min(norms) > 0


def test_the_module(follow):
    folder = follow("The LightningModule", *commands.TINY[1:4], "trainer.max_epochs=2")
    assert curve(folder, "train/learning_rate") == pytest.approx([5e-3, 5e-3, 2.5e-3, 2.5e-3])


@pytest.mark.filterwarnings("ignore:.*does not have many workers", "ignore:GPU available")
def test_a_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks("Your own Lightning script")
    exec(code, names := {})
    scores = torch.cat([output.scores for output in names["outputs"]])
    right = scores.argmax(dim=1) == names["labels"]
    assert names["results"]["test/accuracy"] == pytest.approx(right.float().mean())
    loaded = names["loaded"](names["images"]).scores
    assert load("mine.ckpt")(names["images"]).scores.equal(loaded)
    torch.testing.assert_close(loaded, scores, rtol=1e-2, atol=1e-3)  # a GPU may use TF32


def test_no_recipe_is_left_out():
    assert PAGE.count("\n## ") == 9
