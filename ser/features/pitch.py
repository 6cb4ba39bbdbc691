"""Pitch by autocorrelation, after Boersma (1993), each frame decided alone."""

import math

import torch
from torch import Tensor, nn

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.framing import POWER_FLOOR, Framing
from ser.features.summaries import subset
from ser.frames import Frames
from ser.parts import Feature
from ser.settings import Fraction, NonNegative, Positive, ProperFraction

PERIODS_IN_WINDOW = 3
SILENCE = 0.03  # of the clip's peak amplitude
OCTAVE_COST = 0.05
VOICING = 0.5


def autocorrelation(frames: Tensor, lags: int) -> Tensor:
    """(..., size) -> (..., lags + 1): the sums of x[t] · x[t + lag], from lag 0."""
    size = 32 * math.ceil((frames.shape[-1] + lags) / 32)  # nothing wraps round, and the FFT is a quick one
    spectrum = torch.fft.rfft(frames, size)
    return torch.fft.irfft(spectrum * spectrum.conj(), size)[..., : lags + 1]


class PitchTracker(nn.Module):
    """One pitch for each frame of `framing`, from a window of at least three of the longest periods.

    `voicing` is the least correlation of a voiced frame. `octave_cost` favours the shorter of two periods
    that fit equally well. `clipping` is the share of each frame's peak that centre clipping removes.
    """

    window: Tensor
    taper: Tensor  # (lags,): the window's own autocorrelation

    def __init__(
        self,
        framing: Framing,
        floor_hz: float,
        ceiling_hz: float,
        voicing: float,
        octave_cost: float,
        clipping: float = 0.0,
    ) -> None:
        super().__init__()
        if not 10 <= floor_hz < ceiling_hz <= SAMPLE_RATE / 4:
            raise UserError(
                f"Pitch cannot be sought from {floor_hz} to {ceiling_hz} Hz. "
                f"Keep 10 <= floor_hz < ceiling_hz <= {SAMPLE_RATE // 4}."
            )
        self.framing = framing
        self.floor_hz, self.ceiling_hz = floor_hz, ceiling_hz
        self.voicing, self.octave_cost, self.clipping = voicing, octave_cost, clipping
        self.shortest, self.longest = math.floor(SAMPLE_RATE / ceiling_hz), math.ceil(SAMPLE_RATE / floor_hz)
        self.margin = max(0, math.ceil((PERIODS_IN_WINDOW * SAMPLE_RATE / floor_hz - framing.size) / 2))
        window = torch.hann_window(framing.size + 2 * self.margin, periodic=False)
        window = window / window.norm()
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("taper", autocorrelation(window, self.longest + 1), persistent=False)

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Frames:
        """(clips, samples) -> (all frames, 1) in Hz, with 0 where unvoiced."""
        frames = self.framing(waves, lengths, self.margin)
        centred = frames.values - frames.values.mean(dim=1, keepdim=True)
        peak = centred.abs().amax(dim=1, keepdim=True)
        if self.clipping:
            centred = centred - centred.clamp(-self.clipping * peak, self.clipping * peak)
        correlation = autocorrelation(centred * self.window, self.longest + 1) / self.taper
        period, height = self._best_period(correlation / (correlation[:, :1] + POWER_FLOOR))
        # The threshold rises as a frame nears silence, so that faint hum is not a voice.
        level = peak / Frames(peak, frames.lengths).reduce("max")[frames.clips].clamp_min(POWER_FLOOR)
        voiced = height > self.voicing + (2 - level * (1 + self.voicing) / SILENCE).clamp_min(0)
        pitch = (SAMPLE_RATE / period).clamp(self.floor_hz, self.ceiling_hz)
        return Frames(pitch.where(voiced, 0), frames.lengths)

    def _best_period(self, correlation: Tensor) -> tuple[Tensor, Tensor]:
        """(frames, lags) -> the best peak's lag and height, each (frames, 1), refined by a parabola."""
        before, at, after = correlation[:, self.shortest - 1 :].unfold(1, 3, 1).unbind(dim=2)
        rise, fall = at - before, at - after
        is_peak = (rise > 0) & (fall >= 0)
        shift = (rise - fall) / (2 * (rise + fall).where(is_peak, 1))
        height = (at + shift * (rise - fall) / 4).where(is_peak, -1)
        lags = torch.arange(self.shortest, self.longest + 1, device=at.device)
        best = (height - self.octave_cost * lags.log2()).argmax(dim=1, keepdim=True)
        return lags[best] + shift.gather(1, best), height.gather(1, best)


def voiced_frames(pitch: Frames) -> Frames:
    """A track without its unvoiced frames. A clip that has no others keeps one 0."""
    return subset(pitch, pitch.values[:, 0] > 0)


def median_of_three(frames: Frames) -> Frames:
    """Each frame's median with its two neighbours. At a clip's ends the window slides inwards."""
    first, last = frames.starts[frames.clips], (frames.starts + frames.lengths - 1)[frames.clips]
    start = (torch.arange(len(first), device=frames.device) - 1).clamp(max=last - 2).clamp(min=first)
    neighbours = (start + torch.arange(3, device=frames.device)[:, None]).clamp(max=last)
    return Frames(frames.values[neighbours].sort(dim=0).values[1], frames.lengths)


class MeanPitch(Feature, kind="mean_pitch"):
    """Centre-clipped pitch, smoothed by a median of three and averaged over the voiced frames."""

    def __init__(
        self,
        frame_ms: Positive = 60,
        hop_ms: Positive = 50,
        clipping: ProperFraction = 0.3,
        floor_hz: Positive = 75,
        ceiling_hz: Positive = 500,
        voicing: Fraction = VOICING,
        octave_cost: NonNegative = OCTAVE_COST,
    ) -> None:
        super().__init__()
        framing = Framing(frame_ms, hop_ms)
        self.tracker = PitchTracker(framing, floor_hz, ceiling_hz, voicing, octave_cost, clipping)

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(clips, samples) -> (clips, 1) in Hz; 0 if no frame is voiced."""
        return median_of_three(voiced_frames(self.tracker(waves, lengths))).reduce("mean")
