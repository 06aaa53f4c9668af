"""A log-mel spectrogram as a layer, so that it travels with the checkpoint and the export."""

import math

import torch
from torch import Tensor, nn

from capsnet.errors import require_counts
from capsnet.layers.precision import full_precision, without_autocast

WINDOW, HOP = 0.025, 0.010  # seconds, as is usual for speech
FLOOR = 1e-4  # of the loudest band's power: 40 dB below it, faint hiss and silence look alike


class LogMel(nn.Module):
    """Waveforms [B,C,T] -> [B,C·mels,frames], from 0 for silence to 1 for the loudest band.

    The Fourier transform is a matrix product, which every device and ONNX runtime has.
    """

    fourier: Tensor
    filters: Tensor

    def __init__(self, sample_rate: int, mels: int = 40) -> None:
        super().__init__()
        require_counts(1000, sample_rate=sample_rate)
        require_counts(mels=mels)
        self.size, self.hop = round(WINDOW * sample_rate), round(HOP * sample_rate)
        bins = torch.arange(self.size // 2 + 1)
        angles = (torch.arange(self.size)[:, None] * bins % self.size) * (2 * math.pi / self.size)
        waves = torch.cat([angles.cos(), angles.sin()], dim=1)
        waves = waves * torch.hann_window(self.size)[:, None]
        # Centring the waves centres each frame, so that a constant offset is silent.
        self.register_buffer("fourier", waves - waves.mean(dim=0), persistent=False)
        # Triangles that are evenly spaced on the mel scale, which is log(1 + hertz / 700).
        pitch = (bins * (sample_rate / self.size / 700)).log1p()
        distance = (pitch / pitch[-1] * (mels + 1))[:, None] - torch.arange(1, mels + 1)
        self.register_buffer("filters", (1 - distance.abs()).relu(), persistent=False)

    def frames(self, samples: int) -> int:
        return max(samples - self.size, 0) // self.hop + 1

    def forward(self, waveforms: Tensor) -> Tensor:
        with without_autocast(waveforms.device):
            samples = full_precision(waveforms)
            if (missing := self.size - samples.shape[2]) > 0:
                samples = nn.functional.pad(samples, [0, missing], "replicate")
            spectra = samples.unfold(2, self.size, self.hop) @ full_precision(self.fourier)
            power = spectra.square().unflatten(3, (2, -1)).sum(dim=3)
            bands = (power @ full_precision(self.filters)).mT.flatten(1, 2)
            relative = bands / bands.amax(dim=(1, 2), keepdim=True).clamp(min=1e-6)
            return (1 - (relative + FLOOR).log() / math.log(FLOOR)).to(self.fourier.dtype)
