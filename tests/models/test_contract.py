"""What every classifier in conf/model promises to the module and the commands."""

import pytest
import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch.testing import assert_close

from capsnet.cli.command import CONF
from capsnet.errors import InputError
from capsnet.models import Output
from tests.commands import CLASSIFIERS

ROUTINGS = sorted({file.stem for file in (CONF / "routing").glob("*.yaml")} - {"shared"})
# Without padding there would be fewer votes than classes, and EM's scores would round to 1.
NARROW_MATRIX = ["model=matrix", "model.types=[3,3]", "model.padding=1"]
CHOICES = [
    *([f"model={name}"] for name in CLASSIFIERS),
    *(["model=capsnet_small", f"routing={name}"] for name in ROUTINGS),
    *([*NARROW_MATRIX, f"routing={name}"] for name in ROUTINGS),
    *(["model=efficient_capsnet", f"routing={name}"] for name in ROUTINGS),
    *(["model=deep_stem", f"routing={name}"] for name in ROUTINGS),
    *(["model=backbone", "model.backbone=test_resnet", f"routing={name}"] for name in ROUTINGS),
]
SHAPE = (3, 23, 22)


@pytest.fixture
def build(config):
    def build(*overrides, shape=(1, 28, 28), classes=10):
        settings = config(*overrides).model
        return instantiate(settings, image_shape=shape, num_classes=classes, _convert_="all")

    return build


@pytest.fixture
def count(build):
    def count(*overrides, side=28):
        with torch.device("meta"):
            return sum(p.numel() for p in build(*overrides, shape=(1, side, side)).parameters())

    return count


@pytest.mark.parametrize("choice", CHOICES, ids=" ".join)
def test_the_contract(build, choice):
    model, images = build(*choice, shape=SHAPE, classes=7), torch.rand(4, *SHAPE)
    for name, weight in model.named_parameters():
        if name.startswith("backbone.") and not weight.any():  # timm starts each block switched off
            torch.nn.init.normal_(weight, std=0.1)
    output = model(images)
    assert isinstance(output, Output)
    assert output.scores.shape == (4, 7)
    assert ((output.scores > 0) & (output.scores < 1)).all()
    assert output.capsules.shape[:2] == (4, 7)
    if "routing=dynamic" in choice:
        assert_close(output.capsules.norm(dim=2), output.scores)

    loss = output.scores[:, 0].sum()
    if getattr(model, "decoder", None) is not None:
        drawn = model.decode(output.capsules, torch.tensor([[0, 5]] * 4))
        assert drawn.shape == (4, 2, *SHAPE)
        loss = loss + drawn.sum()
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    assert all(each.isfinite().all() and each.any() for each in gradients)

    twin = build(*choice, shape=SHAPE, classes=7).eval()
    twin.load_state_dict(model.state_dict())
    assert_close(twin(images[2:3]).scores, model.eval()(images).scores[2:3])
    with pytest.raises(InputError, match=r"\[B, 3, 23, 22\]"):
        model(images.mT)


@pytest.mark.parametrize(
    ("choice", "published"),
    [
        (["model=cnn"], 35_445_522),
        (["model=efficient_capsnet", "model.decoder=null"], 161_824),
        (["model=homogeneous"], 1_513_686),
    ],
    ids=str,
)
def test_parameter_counts_are_the_published_ones(count, choice, published):
    assert count(*choice) == published


@pytest.mark.parametrize("side", [28, 36, 40])
def test_the_small_cnn_matches_the_small_capsnet(count, side):
    capsules = count("model=capsnet_small", "model.decoder=null", side=side)
    assert count("model=cnn_small", side=side) == pytest.approx(capsules, rel=0.04)


@pytest.mark.parametrize("side", [28, 36, 40])
def test_the_deep_stem_cnn_matches_its_capsnet(count, side):
    capsules = count("model=deep_stem", "model.decoder=null", side=side)
    assert count("model=deep_stem_cnn", side=side) == pytest.approx(capsules, rel=0.01)


@pytest.mark.parametrize("name", ["deep_stem", "deep_stem_cnn"])
def test_a_deep_stem_needs_a_kernel_and_a_stride_for_each_layer(build, name):
    with pytest.raises(InstantiationException, match="must be equally long"):
        build(f"model={name}", "model.channels=[8,8]")


@pytest.mark.parametrize(
    "name",
    ["capsnet", "cnn_small", "efficient_capsnet", "matrix", "homogeneous", "deep_stem"],
)
def test_a_small_image_is_refused(build, name):
    with pytest.raises(InstantiationException, match="10×28 image is too small"):
        build(f"model={name}", shape=(1, 10, 28))
