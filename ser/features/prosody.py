"""The hybrid method's prosodic family."""

import torch
from torch import Tensor

from ser.features.batches import Lengths
from ser.features.functionals import summarise
from ser.features.pitch import voiced_frames
from ser.features.tracks import EnergyTrack, PitchTrack
from ser.parts import Feature
from ser.support.settings import Positive, ProperFraction


class Prosodic(Feature, kind="prosodic"):
    """The mean, deviation, maximum, minimum and range of pitch (Hz), then of intensity (dB).

    Pitch is of the voiced frames before pre-emphasis; its five numbers are 0 if there are none.
    It also takes the settings of `PitchTrack`.
    """

    def __init__(
        self,
        frame_ms: Positive = 20,
        hop_ms: Positive = 10,
        pre_emphasis: ProperFraction = 0.97,
        **pitch: float,
    ) -> None:
        super().__init__()
        self.pitch = PitchTrack(frame_ms, hop_ms, **pitch)
        self.settings |= self.pitch.settings  # so that a model file holds the defaults too
        self.intensity = EnergyTrack(frame_ms, hop_ms, pre_emphasis)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 10)."""
        pitch = voiced_frames(self.pitch(waves, lengths))
        return torch.cat([summarise(pitch), summarise(self.intensity(waves, lengths))], dim=1)
