"""Any input as a picture, for the figures, the contact sheet and the explorer."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from capsnet.core.inputs import InputSpec

LANES = 12  # the most channels of a series that are drawn
PAPER, INK = 0.96, 0.1


def as_pictures(inputs: Tensor, spec: InputSpec, width: int = 256) -> Tensor:
    """Inputs [B,C,*axes] as pictures [B,C,H,W]. Those that are pictures stay as they are."""
    return inputs if spec.is_picture else in_rgb(spec.shown(inputs.double()), width)


def in_rgb(shown: Tensor, width: int = 256) -> Tensor:
    """[B,C,*axes] in 0..1 -> [B,3,H,W]. A series is a line, and a volume its middle slice.

    Bands are averaged in thirds. A stereo pair would show everything twice, so one is shown.
    """
    if shown.ndim == 3:
        shown = _lines(shown[:, :LANES].logit(1e-15).float(), round(0.625 * width), width)
    shown = shown[:, :, shown.shape[2] // 2] if shown.ndim == 5 else shown
    shown = shown[:, :1] if shown.shape[1] == 2 else shown
    return interpolate(shown[:, None].float(), (3, *shown.shape[2:]), mode="area")[:, 0]


def _lines(series: Tensor, height: int, width: int) -> Tensor:
    """Standardised series [B,C,T], each channel in a lane. A quiet one is not magnified."""
    lanes, step = series.shape[1], 16 * math.ceil(series.shape[2] / width)  # points to a column
    low, high = series.amin(2, True).clamp(max=-1), series.amax(2, True).clamp(min=1)
    down = torch.arange(lanes)[:, None] + 0.05 + 0.9 * (high - series) / (high - low)
    # A column of pixels is inked from its highest sample to its lowest, so no peak is lost.
    down = interpolate(down * height / lanes, width * step + 1, mode="linear", align_corners=True)
    top, bottom = down.unfold(2, step + 1, step)[:, :, None].aminmax(dim=4)
    rows = torch.arange(height)[:, None] + 0.5
    ink = (1.2 - torch.maximum(top - rows, rows - bottom)).clamp(0, 1).amax(dim=1, keepdim=True)
    return PAPER + (INK - PAPER) * ink
