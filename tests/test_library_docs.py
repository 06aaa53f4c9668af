"""The examples of docs/library.md, run as they are written."""

import inspect
import re
from operator import attrgetter

import torch

import capsnet.losses
import capsnet.models
import capsnet.training
from capsnet import load
from tests import commands

PAGE = (commands.ROOT / "docs/library.md").read_text(encoding="utf-8")


def blocks(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def run_example(heading):
    (code,) = blocks(heading)
    exec(code, names := {})
    return names


def test_the_loss_reaches_a_backbone():
    names = run_example("Capsules on your own backbone")
    assert names["lengths"].shape == (4, 5)
    assert names["backbone"][0].weight.grad.abs().max() > 0


def test_stacked_layers_keep_their_signal():
    capsules = run_example("Two routed layers")["capsules"]
    assert capsules.shape == (4, 10, 16)
    assert 0.05 < capsules.norm(dim=-1).mean() < 0.95


def test_the_spread_loss_reaches_the_primary_poses():
    names = run_example("Convolutional capsules")
    assert (names["poses"].shape, names["activations"].shape) == ((4, 5, 16), (4, 5))
    assert names["primary"].conv.weight.grad.abs().max() > 0


def test_fine_tuning_learns_the_new_classes_and_keeps_the_stem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_example("Fine-tuning on new classes")
    model, test = load("parity.ckpt"), names["data"].splits.test[:300]
    with torch.no_grad():
        answers = model(test.images / 255).scores.argmax(dim=1)
    assert (answers == test.labels % 2).float().mean() > 0.9
    assert torch.equal(model.stem[0].weight, load().stem[0].weight)


def test_no_example_is_left_out():
    assert PAGE.count("```python") == 4


def test_the_reference_names_real_parameters():
    entries = re.findall(r"^\| `capsnet\.([\w.]+)\((.*?)\)`", PAGE, re.MULTILINE)
    assert entries
    for name, parameters in entries:
        real = inspect.signature(attrgetter(name)(capsnet)).parameters
        assert set(re.findall(r"\w+", parameters)) <= set(real), name
