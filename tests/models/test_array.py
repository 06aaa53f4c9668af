"""The models for one to three axes, and the spectrogram that sound passes first."""

import math

import numpy as np
import pytest
import torch
from scipy import signal, stats
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from capsnet.analysis.tracing import traces
from capsnet.errors import InputError
from capsnet.inference.export import check_onnx, to_onnx
from capsnet.losses import CapsuleLoss, CrossEntropyLoss
from capsnet.models import ArrayCapsNet, ArrayLinear
from capsnet.models.array import with_rescaled
from capsnet.models.spectrogram import LogMel

TWINS = [ArrayCapsNet, ArrayLinear]
NARROW = {"channels": [8, 8, 8], "kernels": [5, 3, 3], "positions": 8}
SOUND = {"sample_rate": 8000}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("shape", "options", "grid"),
    [
        ((12, 7), {}, (1, 7)),
        ((1, 5000), {}, (1, 8)),
        ((1, 4000), SOUND, (1, 8)),  # 48 frames
        ((2, 50), SOUND, (1, 1)),  # shorter than one frame
        ((200, 1, 1), {}, (1, 1)),
        ((4, 5, 32), {}, (5, 8)),
        ((1, 3, 16, 6), {}, (3 * 8, 6)),
    ],
    ids=str,
)
def test_any_axes_give_a_grid_of_voters(shape, options, grid):
    model, arrays = ArrayCapsNet(shape, 3, **NARROW, **options), torch.randn(4, *shape)
    assert model(arrays).capsules.shape == (4, 3, 16)
    (trace,) = traces(model.eval(), arrays)
    assert model.grid == grid
    assert trace.couplings[-1].shape == (4, math.prod(grid) * 4, 3)
    scores = ArrayLinear(shape, 3, **NARROW, **options)(arrays).scores
    assert_close(scores.sum(dim=1), torch.ones(4))


@pytest.mark.parametrize("options", [{}, SOUND], ids=str)
@pytest.mark.parametrize("kind", TWINS)
def test_ten_times_the_length_adds_no_weights_and_work_in_proportion(kind, options):
    def cost(length):
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            model = kind((2, length), 5, **options)
            model(torch.empty(2, 2, length))
        return sum(each.numel() for each in model.parameters()), counter.get_total_flops()

    weights, work = np.array([cost(n) for n in (7, 70, 700, 7000, 70_000)]).T
    assert len(set(weights)) == 1
    assert (work[1:] <= 12 * work[:-1]).all()


@pytest.mark.parametrize(
    ("kind", "loss"), [(ArrayCapsNet, CapsuleLoss(0)), (ArrayLinear, CrossEntropyLoss())]
)
def test_shared_weights_learn_where_a_pulse_is(kind, loss):
    def pulses(count):
        """Far from both ends, and a whole number of pooling steps apart."""
        series, labels = 0.1 * torch.randn(count, 1, 256), torch.arange(count) % 2
        series[torch.arange(count), 0, 112 + 32 * labels] = 3
        return series, labels

    model = kind((1, 256), 2, channels=[8, 8], kernels=[3, 3])
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(150):
        series, labels = pulses(16)
        optimizer.zero_grad()
        loss(model(series).scores, labels[:, None], None, series)["loss"].backward()
        optimizer.step()
    series, labels = pulses(100)
    assert (model.eval()(series).scores.argmax(dim=1) == labels).sum() >= 95


def test_a_faint_series_is_rescaled_to_the_same_shape_as_a_strong_one():
    series = torch.randn(50).double()
    x = torch.stack([30 * series, 0.1 * series + 2, torch.full_like(series, 0.7)])[:, None]
    shapes = [stats.zscore(each) for each in (series.numpy(), np.r_[0, np.diff(series.numpy())])]
    given, rescaled = with_rescaled(x).split([1, 2], dim=1)
    assert torch.equal(given, x)
    np.testing.assert_allclose(rescaled[:2], [shapes, shapes], atol=1e-5)
    assert not rescaled[2].any()


@pytest.mark.parametrize(
    ("shape", "options"),
    [((2, 45), {"rescaled": True}), ((1, 1000), SOUND), ((2, 5, 11, 4), {})],
    ids=str,
)
def test_export(shape, options):
    model = ArrayCapsNet(shape, 3, **NARROW, **options).eval()
    assert check_onnx(to_onnx(model, shape, {}), model, shape) < 1e-4


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((9,), {}, "one to three axes"),
        ((1, 9, 9), SOUND, "sample_rate"),
        ((1, 9), {"channels": [4], "kernels": [3, 3]}, "odd kernel for each"),
        ((1, 9), {"channels": [4], "kernels": [2]}, "odd kernel for each"),
        ((1, 9), {"positions": 0}, "positions"),
    ],
)
def test_what_cannot_be_built_is_refused(shape, options, message):
    with pytest.raises(InputError, match=message):
        ArrayCapsNet(shape, 2, **options)


def test_the_spectrogram_is_scipys_on_the_mel_scale():
    sound = torch.randn(4000) * torch.linspace(0, 1, 4000) ** 4
    hertz, _, power = signal.spectrogram(sound.double().numpy(), 16_000, "hann", 400, 240)
    power[1:-1] /= 2  # which SciPy doubles, for the negative frequencies
    mel = 2595 * np.log10(1 + hertz / 700)
    corners = np.linspace(0, mel[-1], 42)
    bands = np.stack([np.interp(mel, corners[n : n + 3], [0, 1, 0]) for n in range(40)]) @ power
    decibels = 10 * np.log10(bands / bands.max() + 1e-4)
    layer = LogMel(16_000)
    np.testing.assert_allclose(layer(sound[None, None])[0], 1 + decibels / 40, atol=1e-4)
    assert layer.frames(4000) == bands.shape[1]


def test_the_spectrogram_ignores_loudness_offset_and_autocast():
    layer, sound = LogMel(8000), (torch.arange(2000) * 2 * math.pi / 11).sin()[None, None]
    assert_close(layer(0.01 * sound + 0.1), layer(sound), atol=1e-3, rtol=0)
    assert layer(torch.zeros_like(sound)).abs().max() < 1e-6
    with torch.autocast("cpu", torch.bfloat16):
        narrow = layer(sound)
    assert torch.equal(narrow, layer(sound))


@pytest.mark.parametrize("preset", ["signals", "audio", "hyperspectral", "arrays"])
def test_a_twin_differs_in_its_head_and_loss_alone(config, preset):
    capsules, twin = (config(f"experiment={preset}", *x) for x in ([], ["model=linear_head"]))
    assert twin.model._target_.endswith("ArrayLinear")
    assert "channels" in twin.model
    assert all(capsules.model[key] == twin.model[key] for key in set(twin.model) - {"_target_"})
    assert all(capsules[key] == twin[key] for key in ("data", "optimizer", "schedule"))


def test_the_linear_head_for_photos_is_the_backbones(config):
    twins = (config("experiment=photos", f"model={x}") for x in ("linear_head", "backbone_linear"))
    assert next(twins) == next(twins)
