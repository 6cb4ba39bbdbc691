"""Joint spectral and temporal modulation of the auditory spectrogram, after Chi, Ru and Shamma (2005)."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

from ser.errors import UserError
from ser.features import cochlea, time_course
from ser.features.batches import Lengths, checked_lengths
from ser.features.recursion import whole_blocks
from ser.frames import length_mask
from ser.parts import Feature
from ser.support.memory import check_memory
from ser.support.settings import Positive, Size

POOLED = cochlea.FRAME_RATE // time_course.FRAME_RATE
PLACES_IN_BAND = 2  # where along frequency each band's filters are centred
ENERGY_FLOOR = 1e-5  # of a filter's output; speech gives about 1e-2


class RippleFilters(nn.Module):
    """Gabor filters for ripples of `rates` Hz and `scales` cycles an octave, in `bands` of equal ratio.

    The spectrogram's `channels` span `octaves`.
    """

    weights: Tensor  # (channels, 2 · scales · places): the real parts, then the imaginary
    pooling: Tensor  # (channels, places): the mean of each place's channels

    def __init__(
        self, rates: Sequence[float], scales: Sequence[float], bands: int, channels: int, octaves: float
    ) -> None:
        super().__init__()
        finest = (channels - 1) / octaves * time_course.FASTEST / time_course.FRAME_RATE
        if not scales or max(scales) > finest:
            raise UserError(
                f"scales must be one or more values up to {finest:.2f} cycles an octave, not {list(scales)}. "
                "More channels allow finer scales."
            )
        self.along_time, self.shape = time_course.RateFilters(rates), (len(scales), bands)
        largest = channels * max(32 * len(scales) * bands * PLACES_IN_BAND, 4 * channels)
        check_memory(f"Filters for channels={channels} and bands={bands}", largest)
        heights = torch.linspace(0, octaves, channels, dtype=torch.float64)
        offsets = heights - torch.linspace(0, octaves, bands * PLACES_IN_BAND, dtype=torch.float64)[:, None]
        wavelets = time_course.gabor(heights.new_tensor(scales)[:, None, None] * offsets).flatten(0, 1)
        self.register_buffer("weights", time_course.real_taps(wavelets).T, persistent=False)
        pooling = adaptive_avg_pool1d(torch.eye(channels), bands * PLACES_IN_BAND)
        self.register_buffer("pooling", pooling, persistent=False)

    def forward(self, spectrogram: Tensor, own: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(clips, frames, channels) -> the energies of ripples, those of single channels, and `own` steps.

        The first are (clips, steps, 2, rates, scales, bands): ripples that rise in frequency, then those that
        fall. The second, (clips, steps, rates, places), see no scale: each channel is filtered by itself.
        """
        filtered, own = self.along_time(spectrogram, own)
        (cos_cos, cos_sin), (sin_cos, sin_sin) = (
            part.chunk(2, dim=-1) for part in (filtered @ self.weights.to(filtered)).unbind(2)
        )
        rising = (cos_cos + sin_sin).square() + (cos_sin - sin_cos).square()
        falling = (cos_cos - sin_sin).square() + (cos_sin + sin_cos).square()
        places = torch.stack([rising, falling], dim=2).unflatten(-1, (*self.shape, PLACES_IN_BAND))
        # `mean` is slow along a short last axis.
        ripples = reduce(torch.add, places.unbind(-1)) / PLACES_IN_BAND
        return ripples, filtered.square().sum(dim=2) @ self.pooling.to(filtered), own


def envelope_statistics(energies: Tensor, own: Tensor) -> Tensor:
    """(clips, steps, ...) -> (clips, 4, filters).

    The log of the mean energy; the log of its ratio to the squared mean magnitude, which is 0 for a steady
    output and grows with bursts; and the magnitude's first two trends, relative to its mean.
    """
    energies = energies.flatten(2) + ENERGY_FLOOR
    magnitudes = energies.sqrt()
    energy, magnitude = time_course.mean(energies, own)[:, None], time_course.mean(magnitudes, own)[:, None]
    course = time_course.trends(magnitudes, own, 2) / magnitude
    return torch.cat([energy.log(), (energy / magnitude.square()).log(), course], dim=1)


def relative(activity: Tensor, reference: Tensor, floor: float, rest: float) -> Tensor:
    """log(activity / reference + floor). A reference far below `rest` is silence, and is not amplified."""
    return (activity / (reference + rest) + floor).log()


class CorticalModulation(Feature, kind="cortical_modulation"):
    """Four statistics over time of each ripple filter's output: energy, burstiness, and two of time course.

    The filters see the spectrogram twice. Against each channel's mean, it has lost the microphone's colour.
    Against each frame's mean, it has lost the rise and fall of loudness.
    """

    gives = "map"

    def __init__(
        self,
        low: Positive = 75.0,
        high: Positive = 7000.0,
        channels: Size = 97,
        q: Positive = 8.0,
        gain: Positive = 10.0,
        rates: tuple[Positive, ...] = (2.0, 4.0, 8.0, 16.0, 32.0),
        scales: tuple[Positive, ...] = (0.25, 0.5, 1.0, 2.0, 4.0),
        bands: Size = 12,
    ) -> None:
        super().__init__()
        self.spectrogram = cochlea.AuditorySpectrogram(low, high, channels, q, gain)
        self.ripples = RippleFilters(rates, scales, bands, channels, math.log2(high / low))

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 4, filters), with 4 · rates · (scales + 1) · bands filters."""
        samples = torch.tensor(checked_lengths(waves, lengths), device=waves.device)
        activity = whole_blocks(self.spectrogram(waves, lengths), POOLED).mean(dim=3).transpose(1, 2)
        own = length_mask(-(-cochlea.frame_count(samples) // POOLED), activity.shape[1])
        views = (
            relative(activity, time_course.mean(activity, own)[:, None], floor=0.3, rest=1e-4),
            relative(activity, activity.mean(dim=2, keepdim=True), floor=0.1, rest=1e-3),
        )
        statistics = []
        for view in views:
            *outputs, steps = self.ripples(view, own)
            statistics += [envelope_statistics(energies, steps) for energies in outputs]
        return torch.cat(statistics, dim=2)
