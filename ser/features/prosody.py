"""The hybrid method's prosodic family."""

import torch
from torch import Tensor

from ser.features.batches import Lengths
from ser.features.pitch import CONTEXT_MS, OCTAVE_COST, VOICING, voiced_frames
from ser.features.summaries import summarise
from ser.features.tracks import EnergyTrack, PitchTrack
from ser.parts import Feature
from ser.settings import Fraction, NonNegative, Positive, ProperFraction


class Prosodic(Feature, kind="prosodic"):
    """The mean, deviation, maximum, minimum and range of pitch (Hz), then of intensity (dB).

    Pitch is of the voiced frames before pre-emphasis; its five numbers are 0 if there are none.
    """

    def __init__(
        self,
        frame_ms: Positive = 20,
        hop_ms: Positive = 10,
        pre_emphasis: ProperFraction = 0.97,
        floor_hz: Positive = 75,
        ceiling_hz: Positive = 500,
        voicing: Fraction = VOICING,
        octave_cost: NonNegative = OCTAVE_COST,
        context_ms: NonNegative = CONTEXT_MS,
    ) -> None:
        super().__init__()
        self.pitch = PitchTrack(frame_ms, hop_ms, floor_hz, ceiling_hz, voicing, octave_cost, context_ms)
        self.intensity = EnergyTrack(frame_ms, hop_ms, pre_emphasis)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 10)."""
        pitch = voiced_frames(self.pitch(waves, lengths))
        return torch.cat([summarise(pitch), summarise(self.intensity(waves, lengths))], dim=1)
