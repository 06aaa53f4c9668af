import pytest
import timm
import torch
from torch.testing import assert_close
from torchvision.transforms.functional import normalize

from capsnet.errors import InputError
from capsnet.models import BackboneCapsNet, BackboneLinear, timm_features
from capsnet.models.timm_features import TimmFeatures


@pytest.mark.parametrize(
    ("name", "channels", "grid"),
    [
        ("resnet18", 512, (2, 3)),
        ("efficientnet_b0", 1280, (2, 3)),
        ("convnext_atto", 320, (2, 3)),
        ("vit_tiny_patch16_224", 192, (4, 6)),  # tokens, after a class token
        ("swin_tiny_patch4_window7_224", 768, (2, 3)),  # channels last
    ],
)
def test_every_kind_of_architecture_gives_a_grid(name, channels, grid):
    with torch.device("meta"):
        features = TimmFeatures(name, (3, 64, 96))
    assert (features.channels, features.grid) == (channels, grid)
    assert len(features.stages()) > 2


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_features_are_timms_own_of_normalised_images(tmp_path, name):
    trained = timm.create_model(name).eval()
    torch.save(trained.state_dict(), tmp_path / "weights.pth")
    features = TimmFeatures(name, (3, 160, 160)).eval()
    features.load_pretrained(tmp_path / "weights.pth")
    images, settings = torch.rand(2, 3, 160, 160), trained.pretrained_cfg
    (*_, expected) = trained.forward_intermediates(
        normalize(images, settings["mean"], settings["std"]), norm=True, intermediates_only=True
    )
    assert_close(features(images), expected)


@pytest.mark.parametrize(("name", "grid"), [("volo_d1_224", (10, 10)), ("coat_tiny", (1, 1))])
def test_an_undeclared_class_token_and_features_of_several_scales_are_read(name, grid):
    with torch.device("meta"):
        assert TimmFeatures(name, (3, 160, 160)).grid == grid


@pytest.mark.parametrize(("name", "factor"), [("resnet18", 0.3), ("resnet18.tv_in1k", 0.01)])
def test_the_learning_rate_follows_the_weights(name, factor):
    with torch.device("meta"):
        assert TimmFeatures(name, (3, 32, 32)).lr_factor == factor


def test_grey_is_read_as_three_equal_channels():
    grey, colour = (BackboneLinear((c, 32, 32), 3, backbone="test_resnet").eval() for c in (1, 3))
    grey.load_state_dict(colour.state_dict())
    images = torch.rand(2, 1, 32, 32)
    assert_close(grey(images).scores, colour(images.expand(-1, 3, -1, -1)).scores)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet19", "such as resnet18"),
        ("hf-hub:timm/resnet18.a1_in1k", "no address or path"),
        ("hf_hub:resnet18", "no address or path"),
        ("local-dir:weights", "no address or path"),
        ("resnet18.nothing", "It has: resnet18.a1_in1k"),
        ("vgg11", "cannot take 16×16 images"),
    ],
)
def test_a_backbone_that_cannot_be_used_is_refused(name, message):
    with pytest.raises(InputError, match=message), torch.device("meta"):
        BackboneCapsNet((3, 16, 16), backbone=name)


def test_missing_timm_gets_one_line(monkeypatch):
    monkeypatch.setattr(timm_features, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'^A backbone needs timm.*pip install ".\[timm\]"$'):
        BackboneCapsNet()


def test_weights_that_cannot_be_had_name_the_ways_out(tmp_path):
    features = TimmFeatures("test_resnet", (3, 32, 32))
    with pytest.raises(InputError, match=r"(?s)Hugging Face Hub.*finetune.pretrained=FILE"):
        features.load_pretrained()  # the tests are offline
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"Cannot load test_resnet's weights from \S+other.pth"):
        features.load_pretrained(tmp_path / "other.pth")
