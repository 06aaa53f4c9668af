import io
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image

from capsnet.analysis import figures
from capsnet.analysis.figures.decoding import COLOURS, in_two_colours
from capsnet.analysis.observations import observe, sample
from capsnet.analysis.picture import printable
from capsnet.analysis.regions import vote_maps
from capsnet.analysis.routing import routing_health
from capsnet.analysis.source import Source
from capsnet.analysis.tracing import Trace
from capsnet.layers import DynamicRouting
from tests.analysis.examples import EVERY_FIGURE, MeanRouting, NoCapsules, noise, small_capsnet

HISTORY = {
    "train/loss": [(10, 2.0), (20, 0.1)],
    "train/accuracy": [(10, 0.5), (20, 1.0)],
    "val/accuracy": [(20, 0.75)],
}


@pytest.fixture
def seen():
    """Four images: right, wrong by 0.1, wrong by 0.7, and right by 0.2."""
    scores = [[0.9, 0.1, 0.1], [0.1, 0.4, 0.5], [0.8, 0.1, 0.1], [0.6, 0.4, 0.1]]
    return replace(observe(small_capsnet(), noise(4), "abc"), scores=torch.tensor(scores))


def assert_tile(axes, row, column, image):
    """Each tile of these 20×22 images has a frame of one pixel."""
    tile = axes.images[0].get_array()[22 * row + 1 :, 24 * column + 1 :][:20, :22, 0]
    np.testing.assert_allclose(tile, 255 * image[0].detach().numpy(), atol=0.51)


def captions(axes):
    return [label.get_text() for label in axes.get_xticklabels()]


def decoded(seen, capsules, label):
    return seen.model.decode(capsules[None], torch.tensor([[label]]))[0, 0]


def test_the_confusion_matrix_has_a_row_for_each_true_class(seen):
    axes = figures.confusion_matrix(seen).axes[0]
    assert axes.images[0].get_array().tolist() == [[1, 0, 0], [0, 0, 1], [1, 0, 0]]
    counts = {text.get_position(): text.get_text() for text in axes.texts}
    assert counts == {(0, 0): "2", (2, 1): "1", (0, 2): "1"}


def test_each_of_two_answers_is_decoded_alone_in_its_colour(seen):
    seen = replace(seen, labels=torch.tensor([[0, 1]] * 4), capsules=torch.randn(4, 3, 16))
    (parts,) = in_two_colours(seen, torch.tensor([1]))
    for part, colour, label in zip(parts, COLOURS, seen.predictions[1], strict=True):
        expected = decoded(seen, seen.capsules[1], label) * colour[:, None, None]
        torch.testing.assert_close(part, expected)
    assert sorted(seen.predictions[1].tolist()) == [1, 2]


def test_mistakes_come_worst_first_and_are_decoded_both_ways(seen):
    axes = figures.mistakes(seen).axes[0]
    assert captions(axes) == ["a\n0.80", "c\n0.50"]
    assert captions(axes.child_axes[0]) == ["c\n0.10", "b\n0.40"]
    assert_tile(axes, 0, 0, seen.images[2])
    assert_tile(axes, 1, 0, decoded(seen, seen.capsules[2], 2))
    assert_tile(axes, 2, 0, decoded(seen, seen.capsules[2], 0))


def test_a_model_without_mistakes_shows_its_closest_calls(seen):
    picture = figures.mistakes(replace(seen, labels=seen.predictions), count=2)
    assert picture.texts[0].get_text() == "Closest calls"
    assert captions(picture.axes[0]) == ["b\n0.40", "b\n0.40"]


def test_reconstructions_use_the_predicted_class_and_name_a_wrong_one(seen):
    axes = figures.reconstructions(seen).axes[0]
    assert captions(axes) == ["a", "c\n(b)", "a\n(c)", "a"]
    assert_tile(axes, 0, 1, seen.images[1])
    assert_tile(axes, 1, 1, decoded(seen, seen.capsules[1], 2))


@pytest.mark.parametrize(("row", "amount", "dimension"), [(0, -0.25, 3), (5, 0, 0), (9, 0.2, 15)])
def test_a_perturbation_moves_one_dimension_of_the_true_capsule(seen, row, amount, dimension):
    seen.model.decoder.layers[0].weight.data *= 100  # so that a move shows in 8 bits
    capsules = seen.capsules[1].clone()
    capsules[1, dimension] += amount
    assert_tile(figures.perturbations(seen, 1).axes[0], row, dimension, decoded(seen, capsules, 1))


def test_regions_go_by_row_then_column_and_capsules_count_by_length():
    coupling, lengths = torch.full((1, 12, 2), 0.5), torch.full((1, 12), 0.2)
    capsule = (1 * 3 + 0) * 2 + 1  # row 1, column 0, type 1 on a 2×3 grid of two types
    coupling[0, capsule], lengths[0, capsule] = torch.tensor([0, 1]), 0.6
    shares = vote_maps(Trace(lengths, [coupling], [], grid=(2, 3)))
    expected = torch.tensor([[0.5, 0.5, 0.5], [(0.2 * 0.5 + 0.6) / 0.8, 0.5, 0.5]])
    torch.testing.assert_close(shares[0, 0], torch.stack([1 - expected, expected]))


def test_learning_curves_show_the_error_in_percent():
    lines = figures.learning_curves(HISTORY).axes[1].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[10, 50], [20, 0]], [[20, 25]]]


def test_examples_are_of_the_class_asked_for(seen):
    assert (seen.contested(), seen.contested(0), seen.typical(1)) == (2, 3, 1)


def test_a_sample_spans_a_split_that_is_sorted_by_class():
    assert set((sample(1000, 100) // 100).tolist()) == set(range(10))
    assert sample(5, 100).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (None, ""),
        (Source("train"), "Training split: 12 images"),
        (Source("all", 12), "All splits: 12 images"),
        (Source("val", 5000), "Validation split: a random 12 of 5,000 images"),
    ],
)
def test_a_sample_does_not_pass_for_its_split(source, line):
    seen = observe(small_capsnet(), noise(), "abc", source=source)
    assert figures.confusion_matrix(seen).texts[2].get_text() == line


def test_routing_health_owns_up_to_its_own_sample():
    health = routing_health(small_capsnet(), noise(), max_images=5, source=Source("test"))
    assert figures.routing_health(health).texts[2].get_text().endswith("a random 5 of 12 images")


@pytest.mark.parametrize(("side", "interpolation"), [(28, "nearest"), (64, "hanning")])
def test_only_photos_are_smoothed(side, interpolation):
    (axes,) = figures.strip(torch.rand(1, 3, side, side), ["a"], "One").axes
    assert axes.images[0].get_interpolation() == interpolation


def test_class_names_stay_text_in_an_svg(seen):
    names = ["<script>&", r"$\frac$", "_-->"]
    svg = figures.confusion_matrix(replace(seen, class_names=names)).encode("svg")
    assert set(names) <= set(ElementTree.fromstring(svg).itertext())


def test_class_names_become_labels_that_can_be_drawn():
    names = ["$5 or $6", "\U000f0000", "golden_retriever_puppy", "é"]
    assert printable(names) == [r"\$5 or \$6", "class 1", "golden_…_puppy", "é"]


@pytest.mark.parametrize(
    ("shape", "names", "iterations"),
    [
        ((3, 18, 40), [r"$\nonsense{$", "猫 with a name that goes on and on"], 1),
        ((3, 32, 32), [f"Wombat species {number}" for number in range(100)], 5),
    ],
    ids=["2 classes", "100 classes"],
)
def test_every_figure_fits_its_page(shape, names, iterations):
    model = small_capsnet(shape, len(names), routing=DynamicRouting(iterations)).bfloat16()
    split = noise(23, shape, len(names))
    source = Source("test", 1000)
    seen = observe(model, split, names, source=source)
    chosen = figures.gallery(seen, routing_health(model, split, source=source), HISTORY)
    assert set(chosen) == EVERY_FIGURE
    for name, draw in chosen.items():
        picture = draw()
        assert picture.texts[2].get_text().startswith("Test split") or name == "learning_curves"
        pixels = np.asarray(Image.open(io.BytesIO(picture.png())).convert("L"))
        assert pixels[0].min() == pixels[-1].min() == pixels[:, [0, -1]].min() == 255, name
        for axes in picture.axes:
            boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
            assert not any(a.overlaps(b) for a, b in pairwise(boxes)), name


@pytest.mark.parametrize(
    ("build", "missing"),
    [
        (lambda: small_capsnet(decoder=None), {"reconstructions", "perturbations"}),
        (lambda: small_capsnet(routing=MeanRouting()), {"routing_map"}),
        (
            lambda: NoCapsules((1, 20, 22), 3),
            {"reconstructions", "perturbations", "routing_map", "routing_health", "viewpoints"},
        ),
    ],
    ids=["no decoder", "no steps", "no capsules"],
)
def test_a_model_gets_the_figures_that_apply(build, missing):
    model, split = build(), noise()
    chosen = figures.gallery(observe(model, split, "abc"), routing_health(model, split))
    assert set(chosen) == EVERY_FIGURE - missing - {"learning_curves"}
    for name in {"mistakes", "routing_health"} - missing:  # these two change their form
        assert chosen[name]().png().startswith(b"\x89PNG")
