"""A feature of the speech in a clip, whatever silence surrounds it and however loud it was recorded."""

import torch
from torch import Tensor

from ser.features.batches import Lengths, checked_lengths, standardise
from ser.features.framing import Framing, within
from ser.frames import Value
from ser.parts import Feature
from ser.support.settings import Positive


class Trimmed(Feature, kind="trimmed"):
    """`feature` of a clip from its first to its last frame within `silence_db` of the loudest.

    That part is brought to zero mean and unit variance. Pauses inside it stay.
    """

    def __init__(self, feature: Feature, silence_db: Positive = 40) -> None:
        super().__init__()
        self.feature, self.gives, self.silence_db = feature, feature.gives, silence_db
        self.framing = Framing(frame_ms=30, hop_ms=10)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Value:
        """(clips, samples) -> what `feature` gives."""
        return self.feature(*self.trim(waves, lengths))

    def trim(self, waves: Tensor, lengths: Lengths = None) -> tuple[Tensor, Tensor]:
        """(clips, samples) -> the speech (clips, fewer samples), padded with zeros, and its lengths."""
        own = torch.tensor(checked_lengths(waves, lengths), device=waves.device)
        power = self.framing.power(standardise(waves.detach(), own), own)
        loud, clips = within(power, self.silence_db), power.clips
        onsets = (torch.arange(len(clips), device=waves.device) - power.starts[clips]) * self.framing.hop
        first = own.scatter_reduce(0, clips[loud], onsets[loud], "amin")
        last = first.scatter_reduce(0, clips[loud], onsets[loud], "amax")
        kept = (last + self.framing.size).minimum(own) - first
        samples = first[:, None] + torch.arange(int(kept.max()), device=waves.device)
        return standardise(waves.gather(1, samples.clamp_max(waves.shape[1] - 1)), kept), kept
