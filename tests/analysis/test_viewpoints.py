import numpy as np
import torch

from capsnet.analysis import figures
from capsnet.analysis.figures.viewpoints import principal_components, rotated
from capsnet.analysis.observations import observe
from capsnet.data.splits import Turn
from capsnet.models import CNN, Output
from tests.analysis.examples import NoCapsules, noise, small_capsnet


class Still(NoCapsules):
    """Its poses never move, and their lengths are not its scores."""

    def forward(self, images):
        return Output(super().forward(images).scores, torch.ones(len(images), 3, 16))


def test_real_views_give_the_true_classs_scores_and_entries():
    model, views = small_capsnet(), noise(5).images
    turns = {"b": Turn(views, torch.arange(0, 100, 20))}
    picture = figures.viewpoints(observe(model, noise(), "abc", turns=turns), 1)
    _, scores, entries, *_ = picture.axes
    with torch.no_grad():
        output = model(views / 255)
    poses = output.capsules[:, 1]
    np.testing.assert_allclose(scores.lines[0].get_ydata(), output.scores[:, 1], atol=1e-6)
    np.testing.assert_allclose(entries.images[0].get_array().T, poses - poses.mean(0), atol=1e-6)
    assert (entries.get_xlabel(), entries.get_xticklabels()[-1].get_text()) == ("Azimuth", "80°")


def test_other_images_turn_anticlockwise_without_black_corners():
    image = 0.5 + torch.rand(3, 8, 8) / 2
    quarter, eighth = rotated(image, torch.tensor([90, 45]))
    torch.testing.assert_close(quarter, image.rot90(1, (1, 2)))
    assert eighth.min() >= 0.5


def test_the_path_of_an_ellipse_is_that_ellipse():
    angles = torch.arange(12) * torch.pi / 6
    ellipse = torch.stack([2 * angles.cos(), angles.sin()], dim=1).double()
    plane = torch.linalg.qr(torch.randn(16, 2).double()).Q
    points, fractions = principal_components(ellipse @ plane.T)
    np.testing.assert_allclose(points.abs(), ellipse.abs(), atol=1e-5)
    np.testing.assert_allclose(fractions, [0.8, 0.2], atol=1e-5)


def test_a_pose_that_never_moves_is_drawn():
    assert figures.viewpoints(observe(Still((1, 20, 22), 3), noise(), "abc")).png()


def test_a_cnn_has_no_pose_to_draw():
    model = CNN((1, 20, 22), 3, channels=[4], hidden=[8]).eval()
    assert "viewpoints" not in figures.gallery(observe(model, noise(), "abc"))
