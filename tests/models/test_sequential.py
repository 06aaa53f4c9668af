"""Stacks from a list of layers, and DeepCaps."""

import shutil

import pytest
import torch
from hydra import compose, initialize_config_dir
from torch.testing import assert_close

from capsnet import load, save
from capsnet.analysis.tracing import traces
from capsnet.cli.command import CONF
from capsnet.errors import InputError
from capsnet.layers import DynamicRouting, EMRouting, UnroutedCapsules, exponential_squash, squash
from capsnet.models import DeepCaps, SequentialCapsNet, SequentialLinear

CONV, PRIMARY = (
    {"kind": "conv", "channels": 6, "pool": 2},
    {"kind": "primary", "types": 2, "dim": 4},
)
ROUTED, CLASSES = {"kind": "routed", "types": 3, "dim": 4}, {"kind": "classes", "dim": 5}
DENSE = {"kind": "dense", "capsules": 6, "dim": 4}
EVERY_KIND = [
    CONV,
    PRIMARY,
    ROUTED | {"stride": 2, "routing": DynamicRouting(2)},
    {"kind": "unrouted", "types": 2, "dim": 3, "stride": 2, "transposed": True},
    {"kind": "cell", "types": 2, "dim": 4, "routed": True},
    DENSE,
    CLASSES | {"routing": DynamicRouting(1)},
]


@pytest.mark.parametrize("shape", [(2, 21), (3, 13, 10), (1, 5, 9, 7)], ids=str)
def test_every_kind_on_any_axes_is_traced_saved_and_loaded(shape, tmp_path):
    model = SequentialCapsNet(shape, 7, layers=EVERY_KIND, fast=False).eval()
    x = torch.rand(2, *shape)
    found = traces(model, x)
    names = ["routed_2", "cell_4.skip", "dense_5", "classes_6"]
    assert [each.name for each in found] == [f"layers.{name}" for name in names]
    assert [len(each.couplings) for each in found] == [2, 3, 3, 1]
    for each in found:
        assert_close(each.couplings[-1].sum(dim=2), torch.ones_like(each.input_lengths))
    save(model, tmp_path / "stack.ckpt")
    assert_close(load(tmp_path / "stack.ckpt")(x), model(x))


def test_a_routing_with_activations_runs_through_the_stack():
    layers = [CONV, PRIMARY, ROUTED, DENSE, CLASSES]
    model = SequentialCapsNet((1, 8, 8), 3, layers=layers, routing=EMRouting(), fast=False)
    assert model(torch.rand(2, 1, 8, 8)).scores.shape == (2, 3)


@pytest.mark.parametrize("own", [1, 2])
def test_a_layers_own_squash_is_its_alone(own):
    layers = [PRIMARY, ROUTED, ROUTED, CLASSES]
    layers[own] = ROUTED | {"squash": exponential_squash}
    model = SequentialCapsNet(layers=layers, routing=DynamicRouting(), squash=squash)
    used = [layer.routing.squash for layer in model.layers[1:]]
    assert used == [exponential_squash if n == own else squash for n in (1, 2, 3)]


@pytest.mark.parametrize("fast", [False, True])
def test_hidden_dense_layers_do_not_fade(fast, caplog):
    torch.manual_seed(0)
    model = SequentialCapsNet((1, 8, 8), layers=[PRIMARY, *[DENSE] * 4, CLASSES], fast=fast)
    assert 0.05 < model(torch.rand(4, 1, 8, 8)).scores.mean() < 0.7
    assert "plain form" not in caplog.text


def test_a_copy_of_the_preset_keeps_its_recipe_and_its_twin(tmp_path):
    shutil.copytree(CONF, tmp_path / "conf")
    text = (CONF / "experiment/deep.yaml").read_text(encoding="utf-8") + "data: {shift: 5}"
    (tmp_path / "conf/experiment/mine.yaml").write_text(text, encoding="utf-8")
    with initialize_config_dir(str(tmp_path / "conf"), version_base="1.3"):
        config = compose("train", ["experiment=mine", "model=linear_head"])
    assert (config.data.flip, config.data.shift) == (True, 5)
    assert config.model._target_ == "capsnet.models.SequentialLinear"


def test_the_twin_has_the_same_convolutions():
    kinds = SequentialCapsNet, SequentialLinear
    capsules, twin = (kind(layers=[CONV, CONV, PRIMARY, CLASSES]) for kind in kinds)
    assert [*map(repr, capsules.layers)][:2] == [*map(repr, twin.layers)]


@pytest.mark.parametrize(
    ("layers", "parts"),
    [
        ([CONV, ROUTED, CLASSES], ["layers.1 (routed)", "[*sides,types,dim]", "[6, 14, 14]"]),
        ([PRIMARY, CONV, CLASSES], ["layers.1 (conv)", "layers.0 (primary)", "[28, 28, 2, 4]"]),
        ([PRIMARY, DENSE, ROUTED], ["layers.2 (routed)", "a list of capsules [6, 4]"]),
        ([PRIMARY, CLASSES, CLASSES], ["layers.1 (classes)", "must come last"]),
        ([PRIMARY, ROUTED | {"dim": 0}], ["layers.1", ": dim must be"]),
        ([PRIMARY, ROUTED | {"routing": "em"}], ["layers.1", "_target_"]),
        ([CONV, PRIMARY | {"kernel_size": 15, "padding": 0}], ["layers.1", "14×14", "15×15"]),
        ([PRIMARY, ROUTED], ["layers.1 (routed)", "[28, 28, 3, 4]", "[10,dim]"]),
        ([PRIMARY, ROUTED | {"strides": 2}], ["layers.1", "no strides", "stride,"]),
        ([PRIMARY, ROUTED | {"in_types": 5}], ["layers.1", "no in_types"]),
        ([PRIMARY | {"types": 2.5}], ["layers.0", "types must be a whole number"]),
        ([{"kind": "primary", "dim": 4}], ["layers.0", "needs types"]),
        ([{"kind": "capsule"}], ["layers.0", "conv, primary, routed"]),
        ([], ["layers takes a list"]),
    ],
)
def test_a_mistake_names_the_layer_and_the_shapes(layers, parts):
    with pytest.raises(InputError) as raised:
        SequentialCapsNet(layers=layers)
    assert [part for part in parts if part not in str(raised.value)] == []


def test_deepcaps_has_the_papers_layers():
    with torch.device("meta"):
        model = DeepCaps(enlarge=2)
    # Sixteen capsule layers of which one routes. Grids of 8×8 and 4×4 vote for the classes.
    assert sum(isinstance(each, UnroutedCapsules) for each in model.modules()) == 15
    assert model.cells[-1].skip.routing.iterations == 3
    assert model.classes.weight.shape == (2048 + 512, 8, 10, 32)


@torch.no_grad()
def test_deepcaps_starts_with_scores_that_can_learn():
    torch.manual_seed(0)
    assert 0.1 < DeepCaps(fast=False).eval()(torch.rand(2, 3, 32, 32)).scores.mean() < 0.7
