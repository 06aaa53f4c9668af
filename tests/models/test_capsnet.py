import subprocess
import sys

import pytest
import torch

from capsnet.errors import InputError
from capsnet.models import CapsNet


@pytest.mark.parametrize(
    ("options", "published"),
    [({}, 8_215_568), ({"decoder": None}, 6_804_224), ({"image_shape": (1, 36, 36)}, 11_361_808)],
)
def test_parameter_counts_are_the_papers(options, published):
    with torch.device("meta"):
        assert sum(p.numel() for p in CapsNet(**options).parameters()) == published


@pytest.mark.parametrize(("shape", "classes"), [((1, 17, 17), 2), ((3, 22, 31), 7)])
def test_sizes_follow_the_data(shape, classes):
    model = CapsNet(shape, classes, stem_channels=4, primary_types=3, class_dim=5, decoder=[6])
    output = model(torch.rand(3, *shape))
    assert output.capsules.shape == (3, classes, 5)
    torch.testing.assert_close(output.scores, output.capsules.square().sum(dim=2).sqrt())
    drawn = model.decode(output.capsules, torch.tensor([[0, 1]] * 3))
    assert drawn.shape == (3, 2, *shape)
    torch.testing.assert_close(drawn[:, 1:], model.decode(output.capsules, torch.tensor([[1]] * 3)))


def narrow(classes, **options):
    """512 primary capsules, and class capsules of 16."""
    return CapsNet((1, 32, 32), classes, stem_channels=2, primary_types=8, decoder=None, **options)


@pytest.mark.parametrize(
    ("classes", "given", "expected"),
    [(2, None, 2 / 8192**0.5), *((n, None, 10 / 8192**0.5) for n in (10, 11, 200)), (30, 1.1, 1.1)],
)
def test_class_weights_grow_up_to_ten_classes_unless_given(classes, given, expected):
    weight = narrow(classes, class_std=given).classes.weight.detach()
    assert weight.std() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("classes", [30, 100, 200])
def test_routing_does_not_amplify_chance_agreement_among_many_classes(classes):
    layer, u = narrow(classes).classes, torch.nn.functional.normalize(torch.randn(2, 512, 8), dim=2)
    with torch.no_grad():
        first, _, last = (v.norm(dim=2).mean() for _, v in layer.routing.steps(layer.votes(u)))
    square = (10 / classes) ** 2  # |s|² = I·E·std² / J² under uniform coupling
    assert first == pytest.approx(square / (1 + square), rel=0.1)
    assert last < 1.5 * first  # an iteration adds I·std² / J = 100 / (16 J) of v to s


def test_an_image_smaller_than_the_kernels_is_refused():
    with pytest.raises(InputError, match=r"16×28 image is too small.*17×17"):
        CapsNet((1, 16, 28))


def test_images_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"\[B, 1, 28, 28\], got \[2, 28, 28\]"):
        CapsNet(stem_channels=2, primary_types=1)(torch.rand(2, 28, 28))


def test_the_library_loads_neither_lightning_nor_hydra():
    code = (
        "import sys, capsnet.layers, capsnet.models, capsnet.losses;"
        "sys.exit(str({'lightning', 'hydra', 'torchvision'} & set(sys.modules) or '') or None)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
