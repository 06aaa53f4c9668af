"""The matrix and the homogeneous capsule networks, and the later routings in training."""

import pytest
import torch
from hydra.utils import instantiate
from torch.testing import assert_close

from capsnet.analysis.routing import routing_health
from capsnet.analysis.tracing import traces
from capsnet.data import SampleDataModule
from capsnet.layers import InvertedAttentionRouting
from capsnet.models import CNN, EfficientCapsNet, HomogeneousCapsNet, MatrixCapsNet
from capsnet.models.homogeneous import HomogeneousCapsules
from capsnet.training.memory import activation_bytes
from tests.commands import narrowing
from tests.experiment import build_module

ROUTINGS = ["em", "vb", "self", "inverted_attention", "random"]
SMALL = {"stem_channels": 4, "primary_types": 2, "types": (3, 3)}


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_parameter_counts_follow_from_the_papers(config):
    assert count(MatrixCapsNet(image_shape=(2, 32, 32), num_classes=5)) == 68_754
    large = config("model=matrix_large", "model.decoder=null", "model.routing.input_std=null").model
    assert count(instantiate(large, image_shape=(2, 32, 32), num_classes=5)) == 317_194


def test_a_homogeneous_entry_depends_on_that_entry_alone():
    torch.manual_seed(0)
    layer, u = HomogeneousCapsules(6, 4, 3).double(), torch.randn(5, 6, 4).double()
    layer.norm.bias.data.normal_()
    s = torch.stack([sum(layer.weight[i, j] * u[:, i] for i in range(6)) for j in range(3)], dim=1)
    variance, mean = torch.var_mean(s, dim=(0, 1), correction=0)
    assert_close(layer(u), ((s - mean) / (variance + 1e-3).sqrt() + layer.norm.bias).relu())

    moved = u.clone()
    moved[..., 2] += torch.randn(5, 6)
    assert (layer(moved) != layer(u)).any(dim=0).any(dim=0).tolist() == [False, False, True, False]


@pytest.mark.parametrize("kind", [CNN, EfficientCapsNet, HomogeneousCapsNet])
def test_grey_images_are_convolved_with_their_channels_last(kind):
    model, maps = kind(image_shape=(1, 20, 20)), []
    first = next(each for each in model.modules() if isinstance(each, torch.nn.Conv2d))
    first.register_forward_hook(lambda layer, images, output: maps.append(output))
    model(torch.rand(2, 1, 20, 20))
    assert maps[0].stride(1) == 1


def test_the_homogeneous_branches_are_the_papers():
    shapes = [tuple(branch.weight.shape) for branch in HomogeneousCapsNet().branches]
    assert shapes == [(484, 10, 64), (256, 10, 112), (100, 10, 160)]


@pytest.mark.parametrize("routing", [None, InvertedAttentionRouting(3)], ids=["em", "concurrent"])
def test_a_trace_follows_each_layer(routing):
    model, images = MatrixCapsNet(routing=routing, **SMALL).eval(), torch.rand(2, 2, 32, 32)
    found = traces(model, images)
    assert [each.grid for each in found] == [(14, 14), (6, 6), (4, 4)]
    assert [each.gives_scores for each in found] == [False, False, True]
    assert [len(each.couplings) for each in found] == [3, 3, 3]
    assert_close(found[-1].output_lengths[-1], model(images).scores)
    if routing is None:  # no window sees the last row or column
        totals = found[0].couplings[-1].sum(dim=2).view(2, 14, 14, 2)
        assert_close(totals[:, :13, :13], torch.ones(2, 13, 13, 2))
        assert not totals[:, 13].any()


def test_unseen_capsules_do_not_count_as_routed():
    model = MatrixCapsNet((1, 28, 28), 10, **SMALL).eval()
    health = routing_health(model, SampleDataModule().splits.val, max_images=6)
    assert [layer.distance_from_uniform[0] for layer in health.layers] == pytest.approx(
        [0] * 3, abs=1e-5
    )


def test_the_memory_check_knows_that_the_kernel_keeps_no_votes(compiled):
    def estimate(fused, **options):
        with torch.device("meta"):
            return activation_bytes(MatrixCapsNet(**options), (64, 2, 32, 32), fused)

    votes = 4 * 64 * 16 * 16 * (36 * 72 + 16 * 144)
    assert estimate(False) == estimate(True, fast=False) > 3 * votes
    assert votes / 16 < estimate(True) < votes


@pytest.mark.parametrize("model", ["capsnet_small", "matrix"])
@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("precision", ["mixed", "true"])
def test_bf16_and_blank_images_give_no_nan(config, model, routing, precision):
    torch.manual_seed(0)
    data, choice = SampleDataModule(batch_size=4), [f"model={model}", f"routing={routing}"]
    module = build_module(config(*choice, *narrowing(config(*choice).model)), data)
    dtype = torch.bfloat16 if precision == "true" else torch.float32
    optimizer = torch.optim.Adam(module.to(dtype).parameters(), lr=1e-2)
    images, labels, _ = next(iter(data.train_dataloader()))
    for brightness in 0, 1, 0, 0, 1:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "mixed"):
            loss = module.step((brightness * images.to(dtype), labels), "train")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        # Several devices need a gradient for every weight that wants one.
        assert all(p.grad.isfinite().all() for p in module.parameters())
    assert module.eval()(0 * images.to(dtype)).scores.isfinite().all()
