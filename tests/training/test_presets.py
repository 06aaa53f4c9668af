"""Every choice of a config group trains, and each variant differs in the way that it should.

test_second_device.py trains the choices of `experiment`.
"""

import math
import shlex

import pytest
import torch
from torch.testing import assert_close

from capsnet.cli.command import CONF
from capsnet.data import SampleDataModule
from capsnet.layers import squash
from capsnet.tools.studies.page import RECORD
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import Result
from capsnet.tools.studies.study import Study
from tests.commands import PRESETS, SEGMENTERS, narrowing
from tests.experiment import Experiment, build_module

NARROW = ["model.stem_channels=8", "model.primary_types=2"]
SHORT = [
    "data=mnist_sample",
    "data.batch_size=8",
    "trainer.accelerator=cpu",
    "trainer.max_steps=2",  # self-routing starts at zero, so no gradient passes it in the first
    "trainer.limit_val_batches=1",
    "trainer.enable_progress_bar=false",
    "~callbacks.dashboard",
]
GROUPS = "model", "routing", "squash", "optimizer", "schedule", "callbacks", "logger"
CHOICES = [
    f"{group}={file.stem}"
    for group in GROUPS
    for file in sorted((CONF / group).glob("*.yaml"))
    if file.stem not in ("wandb", *SEGMENTERS)  # W&B's service would outlive the test
]


@pytest.fixture
def module(config):
    def make(*overrides):
        torch.manual_seed(0)
        return build_module(config(*NARROW, *overrides), SampleDataModule())

    return make


@pytest.fixture
def images():
    return SampleDataModule().splits.train.images[:6] / 255


@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_takes_a_step(config, choice):
    experiment = Experiment.build(config(choice, *SHORT, *narrowing(config(choice).model)))
    weights = dict(experiment.module.named_parameters())
    before = {name: each.clone() for name, each in weights.items()}
    experiment.fit()
    assert math.isfinite(experiment.history.results["val/loss"])
    unmoved = [name for name, each in weights.items() if each.equal(before[name])]
    assert unmoved == (["model.classes.weight"] if choice == "routing=self" else [])


def test_the_default_is_the_papers_model(config):
    module = build_module(config(), SampleDataModule())
    assert sum(parameter.numel() for parameter in module.parameters()) == 8_215_568
    assert module.model.classes.routing.iterations == 3
    assert module.loss.reconstruction_weight == 0.0005
    assert module.model.stem.fast


def test_the_command_line_wins_over_an_experiment(config):
    composed = config("experiment=demo", "data=mnist", "trainer.max_epochs=77")
    assert composed.data._target_.endswith("MNISTDataModule")
    assert composed.trainer.max_epochs == 77


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_leaves_no_key_behind_in_another_schedule(config, preset):
    schedule = config(f"experiment={preset}", "schedule=constant").schedule
    assert set(schedule) == {"_target_", "_partial_"}


def test_no_decoder_is_built_without_a_reconstruction_loss(module):
    assert module("loss.reconstruction_weight=0").model.decoder is None


def test_shared_routing_makes_a_prediction_depend_on_its_batch(module, images):
    # At the preset's own scale, a model this narrow starts with votes too short to route.
    model = module("experiment=shared_routing", "model.primary_std=null").model
    for coupling, _ in model.classes.routing.steps(torch.randn(3, 5, 4, 2)):
        assert torch.equal(coupling[0], coupling[2])
    assert (model(images).scores[0] - model(images[:1]).scores[0]).abs().max() > 1e-3
    assert model.decoder is None
    assert model.classes.weight.std().item() == pytest.approx(1, rel=0.02)


def test_relu_primary_capsules_have_no_negative_part(module, images):
    default, variant = module().model, module("experiment=relu_primary").model
    assert default.primary(default.stem(images)).min() < 0
    assert variant.primary(variant.stem(images)).min() == 0


def test_authors_code_scales_before_the_bias_and_biases_the_classes(module, images):
    variant = module("experiment=authors_code")
    model, features = variant.model, torch.rand(1, 8, 9, 9)
    sums = (model.primary.conv.weight * features).sum(dim=(1, 2, 3))
    assert_close(model.primary(features)[0], squash((sums / 32 + 0.1).view(2, 8)))
    # With no votes, a class capsule is its squashed bias: |s|² = 16 · 0.1².
    lengths = model.classes(torch.zeros(1, 72, 8)).norm(dim=2)
    assert_close(lengths, torch.full((1, 10), 0.16 / 1.16))
    assert 0.09 < model.stem.conv.weight.abs().max() <= 0.1
    assert 0.19 < model.classes.weight.abs().max() <= 0.2
    assert variant.loss.reconstruction_weight == 0.01


def test_detached_routing_treats_the_last_coupling_as_a_constant(module):
    votes = torch.randn(2, 5, 3, 4, requires_grad=True)
    full, detached = (module(f"routing={n}").model.classes.routing for n in ("dynamic", "detached"))
    *_, (coupling, output) = full.steps(votes)
    last_round = squash((coupling.detach()[..., None] * votes).sum(dim=1))

    def gradient(result):
        return torch.autograd.grad(result.sum(), votes)[0]

    expected = gradient(last_round)
    assert_close(gradient(detached(votes)), expected)
    assert not torch.allclose(gradient(output), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("overrides", "loss"),
    [
        (["model=matrix", "loss=spread"], "SpreadLoss"),
        (["routing=em", "loss.reconstruction_weight=0.01"], "CrossEntropyLoss"),
        (["routing=em", "loss=capsule"], "CapsuleLoss"),
        (["model=matrix", "routing=dynamic"], "CapsuleLoss"),
        (["experiment=smallnorb", "routing=self"], "CrossEntropyLoss"),
        (["experiment=smallnorb", "model=cnn_small"], "CrossEntropyLoss"),
    ],
    ids=str,
)
def test_a_routing_brings_its_loss_unless_one_is_named(config, overrides, loss):
    assert type(build_module(config(*overrides), SampleDataModule()).loss).__name__ == loss


@pytest.mark.parametrize("preset", ["affine", "best", "multimnist", "smallnorb", "viewpoint"])
def test_a_preset_runs_bare_as_in_its_study(config, preset):
    study = Study.load(preset)
    first = Result(study, next(iter(study.settings)), Record(RECORD)).seeds[0]
    no_figures = "callbacks.dashboard.enabled=false"
    bare = config(f"experiment={preset}", no_figures)
    assert config(*shlex.split(first.overrides), no_figures) == bare


@pytest.mark.parametrize(("preset", "accuracy"), [("affine", 0.99), ("viewpoint", 0.93)])
def test_a_matched_preset_takes_other_callbacks(config, preset, accuracy):
    threshold = f"callbacks.early_stopping.stopping_threshold={accuracy}"
    matched = config("callbacks=[matched_accuracy,ema]", threshold)
    assert config(f"experiment={preset}").callbacks == matched.callbacks
    assert config(f"experiment={preset}", "callbacks=default").callbacks == config().callbacks
