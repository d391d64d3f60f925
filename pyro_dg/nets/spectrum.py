"""The power of a signal in bands of frequency, frame by frame."""

import math

import torch
from torch import Tensor, nn

_LONGEST_FRAME = 1024
_MOST_BANDS = 32


class BandPowers(nn.Module):
    """From [n, channels, time] to [n, channels, bands, frames]. Frames overlap by half."""

    taper: Tensor
    filters: Tensor

    def __init__(self, steps: int):
        super().__init__()
        # The root shares a signal's length between detail in time and detail in frequency.
        exponent = min(round(math.log2(3 * math.sqrt(steps))), int(math.log2(steps)))
        self.length = min(2**exponent, _LONGEST_FRAME)
        self.hop = self.length // 2
        self.frames = steps // self.hop - 1
        self.bands = min(max(1, self.length // 8), _MOST_BANDS)
        taper = torch.hann_window(self.length)
        filters = _mel_filters(self.hop + 1, self.bands).repeat_interleave(2, 0)
        self.register_buffer("taper", taper / taper.norm(), persistent=False)
        self.register_buffer("filters", filters, persistent=False)

    def in_frames(self, signals: Tensor) -> Tensor:
        return signals.unfold(2, self.length, self.hop)

    def forward(self, signals: Tensor) -> Tensor:
        with torch.autocast(signals.device.type, enabled=False):
            frames = self.in_frames(signals)
            parts = self._fourier((frames - frames.mean(3, keepdim=True)) * self.taper)
            return (parts.square() @ self.filters).transpose(2, 3)

    def _fourier(self, frames: Tensor) -> Tensor:
        """The real and the imaginary part of each frequency, side by side."""
        if not torch.compiler.is_compiling():
            return torch.view_as_real(torch.fft.rfft(frames)).flatten(3)
        # Several times slower, but exporters and compilers stumble over complex tensors.
        steps = torch.arange(self.length, device=frames.device)
        angles = (steps[:, None] * steps[: self.hop + 1] % self.length) * (-math.tau / self.length)
        return frames @ torch.stack([angles.cos(), angles.sin()], 2).flatten(1)


def _mel_filters(frequencies: int, bands: int) -> Tensor:
    """Triangles [frequencies, bands], on the mel scale of a sound that is sampled at 8 kHz."""
    mels = torch.linspace(0, 4000 / 700, frequencies).log1p()
    places = mels / mels[-1] * (bands + 1)
    weights = (1 - (places[:, None] - torch.arange(1, bands + 1)).abs()).clamp(min=1e-12)
    return weights / weights.sum(0)
