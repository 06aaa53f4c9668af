"""The batch norm that a routing's `input_std` asks of its layer, and the routings' other starts."""

import pytest
import torch
from torch.testing import assert_close

from capsnet.errors import InputError
from capsnet.layers import (
    Capsules,
    ClassCapsules,
    ConvCapsules,
    DenseCapsules,
    EMRouting,
    InvertedAttentionRouting,
    SelfRouting,
    VBRouting,
)

LAYERS = {
    "dense": (lambda routing: DenseCapsules(5, 4, 3, 4, routing), (16, 5, 4)),
    "conv": (lambda routing: ConvCapsules(2, 4, 3, 4, 3, 1, 1, routing), (16, 3, 3, 2, 4)),
    "classes": (lambda routing: ClassCapsules((3, 3), 2, 4, 3, 4, routing), (16, 3, 3, 2, 4)),
}


@pytest.mark.parametrize("kind", [EMRouting, VBRouting, SelfRouting, InvertedAttentionRouting])
@pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)
def test_standardised_poses_vote_with_their_old_activations(make, shape, kind):
    torch.manual_seed(0)
    layer, without = make(kind(input_std=0.5)), make(kind())
    for weight in layer.routing.parameters():
        weight.data.normal_(std=0.1)
    without.load_state_dict(layer.state_dict(), strict=False)
    poses = 0.2 * torch.rand(shape) + 0.1
    variance, mean = torch.var_mean(poses.flatten(0, -3), dim=0, correction=0)
    by_hand = Capsules(0.5 * (poses - mean) / (variance + 1e-5).sqrt(), poses.norm(dim=-1))
    assert_close(layer(poses), without(by_hand), atol=1e-3, rtol=1e-3)
    *_, (_, last) = layer.eval().steps(poses)
    assert_close(last, layer(poses), atol=1e-3, rtol=1e-3)


def test_one_example_cannot_be_normalised_in_training():
    layer = DenseCapsules(5, 4, 3, 4, SelfRouting(input_std=1))
    with pytest.raises(InputError, match=r"Raise data\.batch_size"):
        layer(torch.rand(1, 5, 4))
    assert layer.eval()(torch.rand(1, 5, 4)).activations.sum().item() == pytest.approx(1)


@pytest.mark.parametrize(("beta_u", "sign"), [(-0.4, 1), (0.0, -1)])
def test_more_votes_make_an_em_output_more_active_only_at_a_negative_cost(beta_u, sign):
    routing = EMRouting(1, variance_floor=1, initial_beta_u=beta_u)
    routing.build(8, 2, 4)
    votes, poses = 0.3 * torch.randn(1, 8, 2, 4), torch.zeros(1, 8, 4)
    few, many = (routing(votes, Capsules(poses, torch.full((1, 8), a))) for a in (0.1, 1.0))
    assert (sign * (many.activations - few.activations) > 0).all()


def test_vbs_learned_shift_reaches_every_iteration():
    layer, poses = DenseCapsules(5, 4, 3, 4, VBRouting(affine=True)).eval(), torch.rand(2, 5, 4)
    before = [output.activations.logit() for _, output in layer.steps(poses)]
    layer.routing.logit_norm.bias.data.fill_(1)
    for old, (_, output) in zip(before, layer.steps(poses), strict=True):
        assert_close(output.activations.logit(), old + 1)
