import math

import pytest
import torch
from torch import nn

from capsnet.analysis.figures import gallery
from capsnet.analysis.observations import observe
from capsnet.analysis.routing import distance_from_uniform, routing_health
from capsnet.analysis.tracing import traces
from capsnet.data import Split
from capsnet.layers import DenseCapsules, DynamicRouting, PrimaryCapsules
from capsnet.models import Output
from tests.analysis.examples import (
    MeanRouting,
    NoCapsules,
    UsersLayer,
    UsersModel,
    noise,
    small_capsnet,
)


def test_distance_from_uniform_runs_from_even_to_one_output():
    coupling = torch.tensor([[[0.25] * 4, [0.5, 0.5, 0, 0], [0, 0, 1, 0]]])
    assert distance_from_uniform(coupling)[0].tolist() == pytest.approx([0, 2 / 3, 1])


def test_health_of_a_case_worked_by_hand():
    # A pixel is a capsule. The first votes 2 for class 0, the second -1 for it and 1.2 for class 1,
    # and the third is always dark.
    layer = DenseCapsules(3, 1, 2, 1, DynamicRouting(2))
    layer.weight.data = torch.tensor([[2, 0], [-1, 1.2], [5, 5]]).view(3, 1, 2, 1)
    model = nn.Sequential(nn.Flatten(1, 2), layer)
    images = torch.tensor([255, 255, 0], dtype=torch.uint8).view(1, 1, 3, 1)
    health = routing_health(model, Split(images, torch.tensor([0])))

    v0, v1 = (s**2 / (1 + s**2) for s in (0.5, 0.6))  # the first round prefers class 1
    first, second = (1 / (1 + math.exp(-gap)) for gap in (2 * v0, -v0 - 1.2 * v1))
    assert 2 * first - second > 1.2 * (1 - second)  # and the second class 0
    distance = (abs(2 * first - 1) + abs(2 * second - 1) + 0) / 3
    assert health.scalars() == pytest.approx(
        {
            "routing/dead_capsules": 1 / 3,
            "routing/changed_answers": 1,
            "routing/distance_from_uniform/iteration_1": 0,
            "routing/distance_from_uniform/iteration_2": distance,
            "routing/accuracy/iteration_1": 0,
            "routing/accuracy/iteration_2": 1,
        },
        abs=1e-6,
    )


def test_a_capsule_that_one_image_wakes_is_not_dead():
    model = nn.Sequential(nn.Flatten(1, 2), DenseCapsules(4, 1, 2, 1))
    images = torch.zeros(5, 1, 4, 1, dtype=torch.uint8)
    images[4, 0, :2, 0] = torch.tensor([3, 2])  # 3/255 is over 0.01, and 2/255 is under
    health = routing_health(model, Split(images, torch.zeros(5).long()), batch_size=2)
    assert health.dead_capsules == 0.75


@pytest.mark.parametrize("shared", [False, True])
def test_a_trace_ends_at_the_models_own_scores_and_leaves_no_hook(shared):
    model, images = small_capsnet(routing=DynamicRouting(shared=shared)), noise().images / 255
    (found,) = traces(model, images)
    assert [each.shape for each in found.couplings] == [(12, 12, 3)] * 3
    torch.testing.assert_close(found.output_lengths[-1], model(images).scores)
    for module in model.modules():  # one would turn the fast path off
        assert not module._forward_hooks | module._forward_pre_hooks
        assert "steps" not in vars(module)


def test_models_without_steps_or_capsules_report_what_they_can():
    health = routing_health(small_capsnet(routing=MeanRouting()), noise())
    assert list(health.scalars()) == ["routing/dead_capsules"]
    assert routing_health(NoCapsules((1, 20, 22), 3), noise()) is None


class Stack(nn.Module):
    """Two routed layers of three capsules each, and a head that may reorder the classes."""

    def __init__(self, order=(0, 1, 2)):
        super().__init__()
        self.order = list(order)
        self.primary = PrimaryCapsules(1, 2, 4, 9, 4)
        self.parts, self.classes = DenseCapsules(24, 4, 3, 4), DenseCapsules(3, 4, 3, 4)

    def forward(self, images):
        capsules = self.classes(self.parts(self.primary(images)))[:, self.order]
        return Output(capsules.norm(dim=2), capsules)


def test_a_stack_is_traced_and_drawn_by_layer():
    model, split = Stack().eval(), noise()
    found = traces(model, split.images / 255)
    assert [(each.name, each.grid) for each in found] == [("parts", (3, 4)), ("classes", None)]
    torch.testing.assert_close(found[0].output_lengths[-1], found[1].input_lengths)
    figures = gallery(observe(model, split, "abc"), routing_health(model, split))
    assert figures["routing_map_parts"]().png() != figures["routing_map"]().png()


def test_only_the_layer_that_gives_the_scores_has_an_accuracy():
    model, images = Stack().eval(), noise().images
    always_wrong = Split(images, (model(images / 255).scores.argmax(dim=1) + 1) % 3)
    scalars = routing_health(model, always_wrong).scalars()
    assert scalars["routing/accuracy/iteration_3"] == 0
    assert "routing/parts/dead_capsules" in scalars
    assert "routing/parts/accuracy/iteration_3" not in scalars
    behind_a_head = routing_health(Stack(order=(1, 2, 0)).eval(), always_wrong).scalars()
    assert not any("accuracy" in name for name in behind_a_head)


def test_a_users_layer_is_seen_as_a_built_in_one_is():
    theirs, ours, split = UsersModel().eval(), UsersModel().eval(), noise()
    ours.classes = DenseCapsules(24, 4, 3, 4)
    ours.load_state_dict(theirs.state_dict())
    health = routing_health(theirs, split)
    assert (health.name, health.grid) == ("classes", (3, 4))
    assert health.scalars() == pytest.approx(routing_health(ours, split).scalars())
    assert len(health.accuracy) == 3
    found, expected = (traces(each, split.images / 255, True)[0] for each in (theirs, ours))
    torch.testing.assert_close(found.contributions, expected.contributions)
    figures = gallery(observe(theirs, split, "abc"), health)
    assert all(figures[name]().png() for name in ("routing_map", "routing_health"))


def test_a_users_layer_may_route_at_each_position_and_take_what_is_no_capsule():
    model = nn.Sequential(UsersLayer(5, 2, 3, 4), nn.Unflatten(0, (-1, 44)), nn.Flatten(1, 2))
    (found,) = traces(model, torch.rand(2, 1, 20, 22), contributions=True)
    assert (found.input_lengths.shape, found.couplings[-1].shape) == ((2, 220), (2, 220, 3))
    assert (found.presence, found.gives_scores, found.contributions) == ("mean length", False, None)


def test_a_routing_that_the_model_calls_twice_goes_by_its_own_name():
    class Twice(UsersLayer):
        def forward(self, images):
            return super().forward(super().forward(images))

    found = traces(Twice(3, 4, 3, 4), torch.rand(2, 1, 3, 4))
    names = [(each.name, each.gives_scores) for each in found]
    assert names == [("router", False), ("router_2", True)]


def test_steps_count_though_forward_does_not_call_them():
    class Apart(MeanRouting):
        def steps(self, votes):
            yield torch.ones(votes.shape[:3]), self.forward(votes)

    assert len(routing_health(small_capsnet(routing=Apart()), noise()).accuracy) == 1
