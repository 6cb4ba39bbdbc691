"""Prosodic tracks. With the same `frame_ms` and `hop_ms`, all four have the same frames."""

from torch import Tensor

from ser.errors import UserError
from ser.features.batches import Lengths
from ser.features.framing import POWER_FLOOR, Framing, decibels
from ser.features.pitch import CONTEXT_MS, OCTAVE_COST, VOICING, PitchTracker, autocorrelation
from ser.frames import Frames
from ser.parts import Feature
from ser.support.settings import Count, Fraction, NonNegative, Positive, ProperFraction


class EnergyTrack(Feature, kind="energy_track"):
    """Short-time energy."""

    gives = "frames"

    def __init__(
        self, frame_ms: Positive = 30, hop_ms: Positive = 20, pre_emphasis: ProperFraction = 0.0
    ) -> None:
        super().__init__()
        self.framing = Framing(frame_ms, hop_ms, pre_emphasis)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, 1) in dB of full scale."""
        power = self.framing.power(waves, lengths)
        return Frames(decibels(power.values), power.lengths)


class ZeroCrossingTrack(Feature, kind="zero_crossing_track"):
    """The share of neighbouring samples that differ in sign. Zero counts as positive."""

    gives = "frames"

    def __init__(self, frame_ms: Positive = 30, hop_ms: Positive = 20) -> None:
        super().__init__()
        self.framing = Framing(frame_ms, hop_ms)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, 1), from 0 to 1."""
        frames = self.framing(waves, lengths)
        negative = frames.values.sign().clamp_max(0)  # a comparison would cut the graph
        return Frames(negative.diff().abs().mean(dim=1, keepdim=True), frames.lengths)


class AutocorrelationTrack(Feature, kind="autocorrelation_track"):
    """Each frame's autocorrelation at lags 1 to `lags`, over that at lag 0."""

    gives = "frames"

    def __init__(self, frame_ms: Positive = 30, hop_ms: Positive = 20, lags: Count = 12) -> None:
        super().__init__()
        self.framing = Framing(frame_ms, hop_ms)
        if lags >= self.framing.size:
            raise UserError(f"lags cannot be {lags}: a frame has only {self.framing.size} samples.")
        self.lags = lags

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, lags); zeros in silence."""
        frames = self.framing.windowed(waves, lengths)
        correlation = autocorrelation(frames.values, self.lags)
        return Frames(correlation[:, 1:] / correlation[:, :1].clamp_min(POWER_FLOOR), frames.lengths)


class PitchTrack(Feature, kind="pitch_track"):
    """The fundamental frequency. `PitchTracker` explains the settings."""

    gives = "frames"

    def __init__(
        self,
        frame_ms: Positive = 30,
        hop_ms: Positive = 20,
        floor_hz: Positive = 75,
        ceiling_hz: Positive = 500,
        voicing: Fraction = VOICING,
        octave_cost: NonNegative = OCTAVE_COST,
        context_ms: NonNegative = CONTEXT_MS,
    ) -> None:
        super().__init__()
        framing = Framing(frame_ms, hop_ms)
        self.tracker = PitchTracker(framing, floor_hz, ceiling_hz, voicing, octave_cost, context_ms)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, 1) in Hz, with 0 where unvoiced."""
        return self.tracker(waves, lengths)
