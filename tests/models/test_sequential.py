"""Stacks from a list of layers, and DeepCaps."""

import pytest
import torch
from torch.testing import assert_close

from capsnet import load, save
from capsnet.analysis.tracing import traces
from capsnet.errors import InputError
from capsnet.layers import DynamicRouting, EMRouting, UnroutedCapsules
from capsnet.models import DeepCaps, SequentialCapsNet, SequentialLinear

CONV, PRIMARY = (
    {"kind": "conv", "channels": 6, "pool": 2},
    {"kind": "primary", "types": 2, "dim": 4},
)
ROUTED, CLASSES = {"kind": "routed", "types": 3, "dim": 4}, {"kind": "classes", "dim": 5}
EVERY_KIND = [
    CONV,
    PRIMARY,
    ROUTED | {"stride": 2, "routing": DynamicRouting(2)},
    {"kind": "unrouted", "types": 2, "dim": 3, "stride": 2, "transposed": True},
    {"kind": "cell", "types": 2, "dim": 4, "routed": True},
    {"kind": "dense", "capsules": 6, "dim": 4},
    CLASSES,
]


@pytest.mark.parametrize("shape", [(2, 21), (3, 13, 10), (1, 5, 9, 7)], ids=str)
def test_every_kind_on_any_axes_is_traced_saved_and_loaded(shape, tmp_path):
    model = SequentialCapsNet(shape, 7, layers=EVERY_KIND, fast=False).eval()
    x = torch.rand(2, *shape)
    found = traces(model, x)
    names = ["routed_2", "cell_4.skip", "dense_5", "classes_6"]
    assert [each.name for each in found] == [f"layers.{name}" for name in names]
    assert [len(each.couplings) for each in found] == [2, 3, 3, 3]
    for each in found:
        assert_close(each.couplings[-1].sum(dim=2), torch.ones_like(each.input_lengths))
    save(model, tmp_path / "stack.ckpt")
    assert_close(load(tmp_path / "stack.ckpt")(x), model(x))


def test_a_routing_with_activations_runs_through_the_stack():
    layers = [CONV, PRIMARY, ROUTED, {"kind": "dense", "capsules": 6, "dim": 4}, CLASSES]
    model = SequentialCapsNet((1, 8, 8), 3, layers=layers, routing=EMRouting(), fast=False)
    assert model(torch.rand(2, 1, 8, 8)).scores.shape == (2, 3)


def test_the_twin_has_the_same_convolutions():
    kinds = SequentialCapsNet, SequentialLinear
    capsules, twin = (kind(layers=[CONV, CONV, PRIMARY, CLASSES]) for kind in kinds)
    assert [*map(repr, capsules.layers)][:2] == [*map(repr, twin.layers)]


@pytest.mark.parametrize(
    ("layers", "parts"),
    [
        ([CONV, ROUTED, CLASSES], ["layers.1 (routed)", "[*sides,types,dim]", "[6, 14, 14]"]),
        ([PRIMARY, CONV, CLASSES], ["layers.1 (conv)", "layers.0 (primary)", "[28, 28, 2, 4]"]),
        ([PRIMARY, CLASSES, ROUTED], ["layers.2 (routed)", "a list of capsules [10, 5]"]),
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
    assert 0.1 < DeepCaps(fast=False)(torch.rand(2, 3, 32, 32)).scores.mean() < 0.7
