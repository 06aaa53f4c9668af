import numpy as np
import pytest
import torch
from sklearn import metrics

from capsnet.analysis.figures import precision_recall_curves, roc_curves
from capsnet.analysis.observations import Observations


def scored(classes, present, count=200):
    """Scores with ties, which do not sum to 1."""
    labels = torch.tensor(present).repeat(count)[:count]
    scores = 0.7 * torch.rand(count, classes) + 0.3 * torch.eye(classes)[labels]
    names = [f"_{number}" for number in range(classes)]
    return Observations(None, names, torch.empty(0), labels, scores.round(decimals=2), None)


def legend(picture):
    return [text.get_text() for text in picture.axes[0].get_legend().texts]


@pytest.mark.parametrize(("classes", "present"), [(2, [0, 1]), (5, [0, 0, 0, 2, 3])])
def test_curves_and_areas_are_scikit_learns(classes, present):
    seen = scored(classes, present)
    roc, precision = roc_curves(seen), precision_recall_curves(seen)
    pairs = {j: (seen.labels.numpy() == j, seen.scores[:, j].numpy()) for j in present}
    for number, pair in enumerate(pairs.values()):
        x, y, _ = metrics.roc_curve(*pair, drop_intermediate=False)
        np.testing.assert_allclose(roc.axes[0].lines[number].get_data(), [x, y], atol=1e-6)
        y, x, _ = metrics.precision_recall_curve(*pair)
        np.testing.assert_allclose(precision.axes[0].lines[number].get_data(), [x, y], atol=1e-6)
    for picture, area in (roc, metrics.roc_auc_score), (precision, metrics.average_precision_score):
        areas = [area(*pair) for pair in pairs.values()]
        values, names = zip(*map(str.split, legend(picture)), strict=True)
        assert list(names) == [f"_{j}" for j in pairs]
        assert list(map(float, values)) == pytest.approx(areas, abs=6e-4)
        note = picture.texts[1].get_text()
        assert float(note[note.index("0.") :][:5]) == pytest.approx(np.mean(areas), abs=6e-4)
        assert ("over 3 of 5 classes" in note) == (classes == 5)


def test_of_many_classes_the_worst_are_named():
    seen = scored(60, range(60))
    seen.scores[seen.labels == 41, 41] = 0
    first, *_, last = names = legend(roc_curves(seen))
    assert (first.split()[1], last, len(names)) == ("_41", "The other 55", 6)


@pytest.mark.parametrize("draw", [roc_curves, precision_recall_curves])
def test_one_class_gets_the_reason_and_no_number(draw):
    picture = draw(scored(3, [1]))
    assert not picture.axes[0].lines
    assert "one class" in picture.axes[0].texts[0].get_text()
    assert picture.texts[1].get_text() == "Each class against the rest."
