"""What a run gives to hand on: its cost, its model card, and a checkpoint with no paths."""

import json
import shutil
import zipfile

import pytest
import torch
from PIL import Image
from torch import nn

import capsnet
from capsnet.models import CapsNet
from capsnet.models.cost import Cost
from capsnet.runs.sharing import shared_config
from tests.commands import TINY, refusal, run

MARKUP = "[a](b) `c` *d*"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """With a run in it, that got every path as an absolute one."""
    home = tmp_path_factory.mktemp("private name")
    generator = torch.Generator().manual_seed(0)
    for name in "plain", MARKUP.replace("*", "_"):
        (home / "leaves" / name).mkdir(parents=True)
        for number in range(20):
            pixels = torch.randint(256, (28, 28), generator=generator, dtype=torch.uint8)
            Image.fromarray(pixels.numpy()).save(home / "leaves" / name / f"{number}.png")
    paths = {"data.path": "leaves", "hydra.run.dir": "run", "paths.data_dir": "", "+note": "x"}
    keys = [f"{key}='{home / name}'" for key, name in paths.items()]
    run("train", *TINY, "data=folder", "logger=csv", *keys, cwd=home)
    return home


def test_the_flops_are_those_of_the_equations():
    model = CapsNet()  # the paper's
    stem, primary = 20 * 20 * 256 * 81, 6 * 6 * 256 * 256 * 81
    votes, routing = 1152 * 10 * 16 * 8, (3 + 2) * 1152 * 10 * 16
    state = torch.get_rng_state()
    assert Cost.of(model, (1, 28, 28)) == Cost(8_215_568, 2 * (stem + primary + votes + routing))
    assert model.training
    assert torch.get_rng_state().equal(state)


def test_a_model_that_cannot_be_counted_still_has_parameters():
    assert str(Cost.of(nn.Linear(3, 2), (1, 28, 28))) == "8 parameters"


def test_the_card_has_the_runs_figures_and_no_paths_or_markup(home):
    card = (home / "run/model_card.md").read_text(encoding="utf-8")
    record, metrics = (
        json.loads((home / f"run/{x}.json").read_bytes()) for x in ("run", "metrics")
    )
    cost = Cost.of(capsnet.load(home / "run"), (1, 28, 28))
    assert Cost(record["parameters"], record["flops"]) == cost
    for figure in (
        f"{cost.flops:,}",
        f"{metrics['test/accuracy']:.2%}",
        f"{metrics['test/ece']:.4f}",
    ):
        assert f" {figure} " in card
    assert r"\[a\](b) \`c\` \_d\_" in card
    assert "private name" not in card


def test_a_card_that_was_edited_outlasts_a_resume(tiny_run, tmp_path):
    card = shutil.copytree(tiny_run, tmp_path / "run") / "model_card.md"
    first = card.read_bytes()
    run("train", "resume=run", "trainer.max_epochs=2", cwd=tmp_path)
    assert card.read_bytes() != first
    card.write_bytes(b"Mine")
    run("train", "resume=run", "trainer.max_epochs=3", cwd=tmp_path)
    assert card.read_bytes() == b"Mine"
    assert b"max_epochs: 3" in card.with_stem("model_card_3").read_bytes()


def test_an_export_has_no_paths_and_scores_as_the_run_did(home, tmp_path):
    def has_path(file):
        with zipfile.ZipFile(file) as archive:
            return any(b"private name" in archive.read(name) for name in archive.namelist())

    for name in "model.ckpt", "model.onnx":
        run("export", f"ckpt_path='{home / 'run'}'", f"output={name}", cwd=tmp_path)
    assert has_path(home / "run/checkpoints/best.ckpt")
    assert not has_path(tmp_path / "model.ckpt")
    graph = (tmp_path / "model.onnx").read_bytes()
    assert not any(text in graph for text in (b"private name", b"site-packages", b"capsnet.py"))

    shutil.copytree(home / "leaves", tmp_path / "leaves")
    assert "does not come with it" in refusal("evaluate", "ckpt_path=model.ckpt", cwd=tmp_path)
    run(
        "evaluate",
        "ckpt_path=model.ckpt",
        "data=folder",
        "data.path=leaves",
        "hydra.run.dir=scored",
        cwd=tmp_path,
    )
    found, expected = (
        json.loads((x / "metrics.json").read_bytes()) for x in (tmp_path / "scored", home / "run")
    )
    for name in "test/count", "test/accuracy", "test/ece":
        assert found[name] == pytest.approx(expected[name], abs=1e-4)


@pytest.mark.parametrize(
    ("value", "shared"),
    [
        ("/home/a b/photos/", "photos"),
        ("~/w.pth", "w.pth"),
        (r"C:\Users\a\w.pth", "w.pth"),
        (r"\\server\share\w.pth", "w.pth"),
        ("local-dir:/home/a/resnet", "resnet"),
        ("val/accuracy", "val/accuracy"),
        ("hf_hub:timm/resnet18", "hf_hub:timm/resnet18"),
    ],
)
def test_a_path_of_any_system_is_cut_to_its_name_wherever_it_stands(value, shared):
    def config(text):
        return {"model": {"parts": [{"file": text}]}, "data": {"groups": r"/(p\d+)_"}}

    assert shared_config(config(value)) == config(shared)
