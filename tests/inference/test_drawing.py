import torch
from torch.testing import assert_close

from capsnet.core.inputs import InputSpec
from capsnet.inference.drawing import as_pictures


def drawn(values, offset=0.0, scale=1.0):
    spec = InputSpec(values.shape, [offset], [scale], {"method": "array"})
    return as_pictures(values[None], spec, 160)[0]


def test_a_line_rises_with_its_values_in_the_lane_of_its_channel():
    ramp = torch.linspace(420, 580, 7)
    picture = drawn(torch.stack([ramp, ramp.flip(0)]), offset=500, scale=40)[0]
    upper, lower = (lane.argmin(dim=0).float() for lane in picture.chunk(2))
    expected = torch.linspace(0.95, 0.05, 160) * len(picture) / 2
    assert_close(upper, expected, atol=2, rtol=0)
    assert_close(lower, expected.flip(0), atol=2, rtol=0)


def test_one_sample_of_a_long_recording_still_shows():
    series = torch.zeros(1, 16_000)
    series[0, 4_050] = 9
    assert (drawn(series)[0, 20] < 0.5).nonzero().tolist() == [[40]]


def test_a_flat_series_and_a_single_sample_are_a_level_line():
    for length in 1, 50:
        assert drawn(torch.zeros(1, length))[0].argmin(dim=0).unique().tolist() == [49]


def test_bands_are_averaged_in_thirds_and_a_volume_shows_its_middle():
    volume = torch.zeros(6, 5, 2, 2)
    volume[:, 2] = torch.tensor([0.9, 0.7, 0.5, 0.5, 0.3, 0.1]).logit()[:, None, None]
    for values in volume, volume[:, 2]:
        assert_close(drawn(values)[:, 1, 1], torch.tensor([0.8, 0.5, 0.2]))
