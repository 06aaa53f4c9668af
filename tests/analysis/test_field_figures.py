"""The figures and the contact sheet of series, sound, arrays, scenes and multi-label data."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn

from capsnet.analysis import figures
from capsnet.analysis.figures.scene import PARTS
from capsnet.analysis.observations import Observations, observe
from capsnet.analysis.routing import routing_health
from capsnet.analysis.source import RANDOM, Source
from capsnet.data import SceneDataModule, Split
from capsnet.models import ArrayCapsNet, Output
from capsnet.tasks.thresholds import Thresholds
from tests import fields
from tests.analysis.examples import EVERY_FIGURE
from tests.commands import TINY, refusal, run


def write_volumes(folder):
    values = np.random.default_rng(0).normal(size=(60, 2, 5, 6, 7))
    np.savez(folder / "volumes.npz", x=values, y=np.arange(60) % 2)
    return folder / "volumes.npz"


QUICK = ["trainer.accelerator=cpu", "trainer.max_epochs=1", "trainer.limit_train_batches=2"]
QUICK += ["data.batch_size=16", "test=false", "callbacks.dashboard.enabled=true"]
ARRAYS = EVERY_FIGURE - {"reconstructions", "perturbations", "viewpoints"} | {"regions"}
SETS = ARRAYS - {"confusion_matrix", "reliability", "mistakes"} | {"label_sets"}
FIELDS = {
    "clips": (fields.write_sounds, ["experiment=audio"], ARRAYS),
    "patches": (
        fields.write_scene,
        ["experiment=hyperspectral", "data.patch=3"],
        ARRAYS | {"scene_map"},
    ),
    "arrays": (write_volumes, ["experiment=arrays", "data.axes=3"], ARRAYS - {"regions"}),
    "series": (fields.write_marked_series, ["experiment=signals"], SETS),
    "images": (fields.write_marked_pictures, [*TINY, "data=folder"], SETS - {"regions"}),
}


@pytest.mark.parametrize("noun", FIELDS)
def test_each_field_is_drawn_or_left_out_with_the_reason(noun, tmp_path):
    write, preset, expected = FIELDS[noun]
    path = write(tmp_path)
    trained = run(
        "train", *preset, *QUICK, f"data.path='{path}'", "hydra.run.dir=run", cwd=tmp_path
    )
    drawn = run("figures", "ckpt_path=run", cwd=tmp_path)
    assert f" {noun} (split=val)" in drawn.stdout
    for result, folder in (trained, tmp_path / "run"), (drawn, tmp_path):
        said = result.stdout + result.stderr
        assert "skips" not in said
        assert {each.stem for each in (folder / "figures").iterdir()} == expected
        reasons = "".join(line for line in said.splitlines() if "(needs " in line)
        assert {name for name in EVERY_FIGURE if name in reasons} == EVERY_FIGURE - expected

    run("predict", "ckpt_path=run", f"input={path.name}", "sheet=sheet.png", cwd=tmp_path)
    assert (tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")
    message = refusal("robustness", "ckpt_path=run", "output=curves", cwd=tmp_path)
    assert ("is multi-label" if noun == "images" else f"takes {noun}") in message
    assert not (tmp_path / "curves").exists()


def test_label_sets_follow_the_thresholds_and_each_label_has_its_curves():
    scores = torch.tensor([[0.3, 0.9], [0.1, 0.7], [0.4, 0.6], [0.15, 0.1]])
    labels = torch.tensor([[1, 1], [0, 0], [0, 1], [1, 0]]).bool()
    fitted = Thresholds([0.2, 0.8], 1, [0, 0], 0.5, 4)
    seen = Observations(
        None, "ab", torch.rand(4, 1, 9, 9), labels, scores, None, calibration=fitted
    )
    captions = {text.get_text() for text in figures.label_sets(seen).axes[0].get_xticklabels()}
    assert captions == {"a, b", "none", "a\n(b)", "none\n(a)"}
    for draw, area in [
        (figures.roc_curves, roc_auc_score),
        (figures.precision_recall_curves, average_precision_score),
    ]:
        legend = [text.get_text() for text in draw(seen).axes[0].get_legend().get_texts()]
        assert legend == [f"{area(labels[:, j], scores[:, j]):.3f}  {'ab'[j]}" for j in (0, 1)]


def test_the_stretch_that_votes_is_the_one_that_is_shaded(monkeypatch):
    votes = torch.tensor([[0.0, 0.0, 0.75, -0.25]])
    monkeypatch.setitem(figures.regions.__globals__, "regional_votes", lambda *_: votes)
    model = ArrayCapsNet((1, 32), 2, positions=4).eval()
    seen = observe(model, Split(torch.zeros(1, 1, 32), torch.tensor([0])), "ab")
    top = figures.regions(seen).axes[0].images[0].get_array()[20, 8:-8].astype(int)
    warmth = (top[:, 0] - top[:, 2]).reshape(4, -1)[:, 32]  # red less blue, mid-stretch
    assert np.trunc(warmth / 20).clip(-1, 1).tolist() == [0, 0, 1, -1]


class NearestSpectrum(nn.Module):
    """Reads the centre of a patch of `fields.scene`, without a mistake."""

    def __init__(self):
        super().__init__()
        angles = torch.arange(1, 5)[:, None] * torch.arange(1, 7)
        self.spectra = nn.Parameter(1000 + 300 * angles.sin())

    def forward(self, patches):
        return Output((-torch.cdist(patches[:, :, 1, 1], self.spectra)).softmax(dim=1), None)


def test_the_scenes_maps_put_each_pixel_in_its_place(tmp_path):
    data = SceneDataModule(fields.write_scene(tmp_path), patch=3)
    seen = observe(NearestSpectrum(), data.splits.val, data.splits.class_names)
    picture = figures.scene_map(replace(seen, data=data))
    predicted, truth, split = (axes.images[0].get_array().data for axes in picture.axes)
    labels = fields.scene()[1]
    assert (predicted == truth)[labels > 0].all()
    assert (truth[labels == 0] == 1).all()
    key = picture.axes[1].get_legend()
    for patch, name in zip(key.get_patches(), key.get_texts(), strict=True):
        assert (truth[labels == int(name.get_text())] == patch.get_facecolor()[:3]).all()
    for name in "train", "val", "test":
        ys, xs = getattr(data.splits, name).images.corners.T
        assert (split[ys, xs] == to_rgb(PARTS[name])).all()


def test_every_figure_of_a_random_split_says_so(tmp_path):
    data = SceneDataModule(fields.write_scene(tmp_path), patch=3, random_split=0.2)
    splits, model = data.splits, ArrayCapsNet((6, 3, 3), 4).eval()
    source = Source("val", input=splits.input)
    seen = observe(model, splits.val, splits.class_names, source=source)
    seen = replace(seen, data=data)
    health = routing_health(model, splits.val, source=source)
    chosen = figures.gallery(seen, health, {"train/loss": [[1, 0.5]]})
    assert set(chosen) == ARRAYS | {"scene_map"}
    for name, draw in chosen.items():
        heading = " ".join(text.get_text() for text in draw().texts)
        assert RANDOM in heading, name
        assert "image" not in heading, name
