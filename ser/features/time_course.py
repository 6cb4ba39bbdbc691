"""Filters and statistics along the time axis of a padded batch, at 100 frames a second.

`values` is (clips, frames, width). `chosen` (clips, frames) marks the frames that count; where none does,
a statistic is zero.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ser.errors import UserError
from ser.features.modulation import PERIODS, SUPPORT, gabor
from ser.features.recursion import rounded

FRAME_RATE = 100
STRIDE = 2  # the magnitude of a wavelet's output changes more slowly than its input
SLOWEST, FASTEST = 0.5, 35.0  # Hz; the fastest wavelet's upper half-power point stays below Nyquist


def real_taps(wavelets: Tensor) -> Tensor:
    """Complex (wavelets, taps) -> float32 (2 · wavelets, taps): the real parts, then the imaginary."""
    return rounded(torch.cat([wavelets.real, wavelets.imag]), torch.float32)


class RateFilters(nn.Module):
    """Gabor wavelets along time, at `rates` in Hz."""

    taps: Tensor  # (2 · rates, taps)

    def __init__(self, rates: Sequence[float]) -> None:
        super().__init__()
        if not rates or not all(SLOWEST <= rate <= FASTEST for rate in rates):
            raise UserError(
                f"rates must be one or more values from {SLOWEST:g} to {FASTEST:g} Hz, not {list(rates)}."
            )
        self.reach = math.ceil(SUPPORT * PERIODS * FRAME_RATE / min(rates))
        seconds = torch.arange(-self.reach, self.reach + 1, dtype=torch.float64) / FRAME_RATE
        wavelets = gabor(seconds.new_tensor(rates)[:, None] * seconds)
        self.register_buffer("taps", real_taps(wavelets), persistent=False)

    def forward(self, values: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """Each clip's `own` frames, less their mean, filtered at every second frame.

        Gives the real and imaginary parts (clips, steps, 2, rates, width), and `own` (clips, steps).
        """
        centred = pad(centre(values, own), (0, 0, self.reach, self.reach))
        windows = centred.unfold(1, self.taps.shape[1], STRIDE).transpose(2, 3)
        return (self.taps.to(values) @ windows).unflatten(2, (2, -1)), own[:, ::STRIDE]


def mean(values: Tensor, chosen: Tensor) -> Tensor:
    """(clips, width)."""
    return (chosen[:, None].to(values) @ values)[:, 0] / chosen.sum(dim=1, keepdim=True).clamp_min(1)


def centre(values: Tensor, chosen: Tensor) -> Tensor:
    """The chosen frames less their mean, and zeros for the others."""
    return (values - mean(values, chosen)[:, None]).where(chosen[..., None], 0)


def trends(values: Tensor, own: Tensor, count: int) -> Tensor:
    """(clips, count, width): cosine coefficients over a clip's own frames, from the first."""
    frames = own.sum(dim=1)[:, None, None]
    progress = (torch.arange(own.shape[1], device=own.device).to(values) + 0.5) / frames
    orders = torch.arange(1, count + 1, device=own.device)[:, None]
    # A clip of n frames has only n − 1 such coefficients.
    return ((math.pi * orders * progress).cos() * (own[:, None] & (orders < frames)) / frames) @ values


def quantiles(values: Tensor, chosen: Tensor, shares: Sequence[float]) -> Tensor:
    """(clips, shares, width), interpolated linearly."""
    chosen = chosen[..., None]
    ordered = values.where(chosen, math.inf).sort(dim=1).values.nan_to_num(posinf=0)
    ranks = values.new_tensor(shares)[:, None] * (chosen.sum(dim=1, keepdim=True) - 1).clamp_min(0)
    ranks = ranks.expand(-1, -1, values.shape[2])
    return ordered.gather(1, ranks.floor().long()).lerp(ordered.gather(1, ranks.ceil().long()), ranks.frac())


def bridge(values: Tensor, chosen: Tensor) -> Tensor:
    """The other frames filled in: by a line between chosen neighbours, or level beyond the outermost."""
    frames = torch.arange(chosen.shape[1], device=chosen.device)
    places, so_far = frames.where(chosen, frames[-1]).sort(dim=1).values, chosen.cumsum(dim=1)
    before, after = (
        places.gather(1, rank.minimum(so_far[:, -1:] - 1).clamp_min(0))
        for rank in (so_far - 1, so_far - chosen.long())
    )
    share = (frames - before).to(values) / (after - before).clamp_min(1)
    known = values.where(chosen[..., None], 0)
    start, end = (known.gather(1, place[..., None].expand_as(known)) for place in (before, after))
    return start + share[..., None] * (end - start)
