"""Pitch by autocorrelation, after Boersma (1993)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import wrap_torch_function

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.batches import Lengths
from ser.features.framing import POWER_FLOOR, Framing, suits_kernel
from ser.features.functionals import masked
from ser.frames import Frames
from ser.parts import Feature
from ser.support.settings import Fraction, NonNegative, Positive, ProperFraction

PERIODS_IN_WINDOW = 3
CANDIDATES = 6  # voiced ones a frame
CONTEXT_MS = 300
NO_PEAK = -100.0  # the strength of a candidate that no path should take

# Praat's defaults. The costs of a step are for frames COST_STEP_MS apart.
VOICING = 0.45
OCTAVE_COST = 0.01
SILENCE = 0.03  # of the clip's peak amplitude
OCTAVE_JUMP_COST = 0.35
VOICING_CHANGE_COST = 0.14
COST_STEP_MS = 10


@wrap_torch_function(lambda frames, lags: (frames,))  # so that an export can stand in for it
def autocorrelation(frames: Tensor, lags: int) -> Tensor:
    """(..., size) -> (..., lags + 1): the sums of x[t] · x[t + lag], from lag 0."""
    size = 32 * math.ceil((frames.shape[-1] + lags) / 32)  # nothing wraps round, and the FFT is a quick one
    spectrum = torch.fft.rfft(frames, size)
    return torch.fft.irfft(spectrum * spectrum.conj(), size)[..., : lags + 1]


class PitchTracker(nn.Module):
    """One pitch for each frame of `framing`, from a window of at least three of the longest periods.

    `voicing` is the correlation that a voiced frame should reach. `octave_cost` favours the shorter of two
    periods that fit equally well. A frame takes the candidate on the best path through `context_ms` on
    either side. `clipping` is the share of each frame's peak that centre clipping removes.
    """

    window: Tensor
    taper: Tensor  # (lags,): the window's own autocorrelation
    penalty: Tensor  # (lags from `shortest` to `longest`,): their octave costs

    def __init__(
        self,
        framing: Framing,
        floor_hz: float,
        ceiling_hz: float,
        voicing: float,
        octave_cost: float,
        context_ms: float = 0.0,
        clipping: float = 0.0,
    ) -> None:
        super().__init__()
        if not 10 <= floor_hz < ceiling_hz <= SAMPLE_RATE / 4:
            raise UserError(
                f"Pitch cannot be sought from {floor_hz} to {ceiling_hz} Hz. "
                f"Keep 10 <= floor_hz < ceiling_hz <= {SAMPLE_RATE // 4}."
            )
        self.framing, self.floor_hz, self.ceiling_hz = framing, floor_hz, ceiling_hz
        self.voicing, self.clipping = voicing, clipping
        hop_ms = 1000 * framing.hop / SAMPLE_RATE
        self.context, self.step_weight = round(context_ms / hop_ms), COST_STEP_MS / hop_ms
        self.shortest, self.longest = math.floor(SAMPLE_RATE / ceiling_hz), math.ceil(SAMPLE_RATE / floor_hz)
        self.margin = max(0, math.ceil((PERIODS_IN_WINDOW * SAMPLE_RATE / floor_hz - framing.size) / 2))
        window = torch.hann_window(framing.size + 2 * self.margin, periodic=False)
        window = window / window.norm()
        # A frame's level is its peak within one longest period, or the margin would lend it its neighbours'.
        self.middle = slice((len(window) - self.longest) // 2, (len(window) + self.longest) // 2)
        self.count = min(CANDIDATES, self.longest - self.shortest + 1)
        octaves = (torch.arange(self.shortest, self.longest + 1) / self.shortest).log2()
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("taper", autocorrelation(window, self.longest + 1), persistent=False)
        self.register_buffer("penalty", octave_cost * octaves, persistent=False)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, 1) in Hz, with 0 where unvoiced."""
        return self.with_periodicity(waves, lengths)[0]

    def with_periodicity(self, waves: Tensor, lengths: Lengths = None) -> tuple[Frames, Tensor]:
        """The pitch, and each frame's strongest candidate's strength (all frames, 1), from 0 to 1."""
        frames = self.framing(waves, lengths, self.margin)
        periods, strengths, peaks = self.candidates(frames.values)
        # Being unvoiced grows stronger as a frame nears silence, so that faint hum is not a voice.
        level = peaks / Frames(peaks, frames.lengths).reduce("max")[frames.clips].clamp_min(POWER_FLOOR)
        unvoiced = self.voicing + (2 - level * (1 + self.voicing) / SILENCE).clamp_min(0)
        pitches = functional.pad((SAMPLE_RATE / periods).clamp(self.floor_hz, self.ceiling_hz), (1, 0))
        with torch.no_grad():
            chosen = self._best_paths(pitches, torch.cat([unvoiced, strengths], dim=1), frames.starts)
        periodicity = strengths.amax(dim=1, keepdim=True).clamp_min(0)
        return Frames(pitches.gather(1, chosen[:, None]), frames.lengths), periodicity

    def candidates(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(frames, size) -> periods and strengths (frames, candidates), and peak amplitudes (frames, 1)."""
        if suits_kernel(frames, torch.float32):
            from ser.kernels.pitch import pitch_candidates

            arrays = frames.numpy(), self.window.numpy(), self.taper.numpy(), self.penalty.numpy()
            found = pitch_candidates(*arrays, self.middle, self.clipping, self.count, POWER_FLOOR, NO_PEAK)
            return torch.from_numpy(found[0]), torch.from_numpy(found[1]), torch.from_numpy(found[2])
        centred = frames - frames.mean(dim=1, keepdim=True)
        peaks = centred[:, self.middle].abs().amax(dim=1, keepdim=True)
        if self.clipping:
            level = self.clipping * centred.abs().amax(dim=1, keepdim=True)
            centred = centred - centred.clamp(-level, level)
        correlation = autocorrelation(centred * self.window, self.longest + 1) / self.taper
        correlation = correlation / (correlation[:, :1] + POWER_FLOOR)
        before, at, after = correlation[:, self.shortest - 1 :].unfold(1, 3, 1).unbind(dim=2)
        rise, fall = at - before, at - after
        is_peak = (rise > 0) & (fall >= 0) & (at > 0)
        shift = (rise - fall).where(is_peak, 0) / (2 * (rise + fall).where(is_peak, 1))  # a parabola's top
        height = at + shift * (rise - fall) / 4
        height = height.minimum(2 - height)  # above 1 is an artefact of dividing by the taper
        strengths = (height - self.penalty).where(is_peak, NO_PEAK)
        strengths, best = strengths.topk(self.count)
        return self.shortest + best + shift.gather(1, best), strengths, peaks

    def _best_paths(self, pitches: Tensor, strengths: Tensor, starts: Tensor) -> Tensor:
        """(frames, candidates), the unvoiced one first -> (frames,): the chosen candidate.

        Viterbi's recursion runs from both sides for all frames at once, one frame further each round.
        """
        strengths, octaves = strengths.T, pitches.T.contiguous().clamp_min(1).log2()
        is_voiced = torch.arange(len(octaves), device=octaves.device) > 0
        jumps = OCTAVE_JUMP_COST * (octaves[:, None, :-1] - octaves[None, :, 1:]).abs()  # (from, to, step)
        costs = jumps.where((is_voiced[:, None] == is_voiced)[..., None], VOICING_CHANGE_COST)
        same_clip = torch.ones_like(strengths[0]).index_fill_(0, starts, 0)[None, 1:]
        # The future is the past of the reversed track.
        costs = torch.stack([costs, costs.transpose(0, 1).flip(2)]) * self.step_weight
        both, joined = (torch.stack([each, each.flip(1)]) for each in (strengths, same_clip))
        best = torch.zeros_like(both)
        for _ in range(self.context if torch.compiler.is_exporting() else min(self.context, costs.shape[3])):
            best = functional.pad(((best + both)[:, :, None, :-1] - costs).amax(dim=1) * joined, (1, 0))
        return (best[0] + strengths + best[1].flip(1)).max(dim=0).indices


def voiced_frames(pitch: Frames) -> Frames:
    """A track without its unvoiced frames. A clip that has no others keeps one 0."""
    return masked(pitch, pitch.values[:, 0] > 0)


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
        octave_cost: NonNegative = 0.05,  # with no path, this alone holds off subharmonics
    ) -> None:
        super().__init__()
        framing = Framing(frame_ms, hop_ms)
        self.tracker = PitchTracker(framing, floor_hz, ceiling_hz, voicing, octave_cost, clipping=clipping)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 1) in Hz; 0 if no frame is voiced."""
        return median_of_three(voiced_frames(self.tracker(waves, lengths))).reduce("mean")
