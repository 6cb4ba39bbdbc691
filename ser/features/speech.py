"""A feature of the speech in a clip, whatever silence surrounds it and however loud it was recorded."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.audio.activity import find_speech
from ser.features.batches import Lengths, check_finite, checked_lengths, standardise
from ser.features.framing import Framing, within
from ser.frames import Frames, Value
from ser.parts import Feature
from ser.support.settings import Positive


def detected_speech(wave: Tensor) -> Tensor:
    """(samples,) -> without what surrounds the speech, and with long pauses shortened."""
    samples = wave.detach().float().cpu().numpy()
    check_finite(samples.sum(dtype=float))
    return wave[torch.from_numpy(find_speech(samples).samples(len(wave))).to(wave.device)]


class Trimmed(Feature, kind="trimmed"):
    """`feature` of a clip from its first to its last frame within `silence_db` of the loudest.

    With `detect`, the clip is first cut to its detected speech. What is left is brought to zero mean and
    unit variance.
    """

    def __init__(self, feature: Feature, silence_db: Positive = 40, detect: bool = False) -> None:
        super().__init__()
        self.feature, self.gives, self.silence_db = feature, feature.gives, silence_db
        self.detect = detect
        self.framing = Framing(frame_ms=30, hop_ms=10)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Value:
        """(clips, samples) -> what `feature` gives."""
        speech, kept = self.trim(waves, lengths)
        return self.feature(speech, kept if len(kept) > 1 else None)

    def trim(self, waves: Tensor, lengths: Lengths = None) -> tuple[Tensor, Tensor]:
        """(clips, samples) -> the speech (clips, fewer samples), padded with zeros, and its lengths."""
        counts = checked_lengths(waves, lengths)
        if self.detect:
            spoken = [detected_speech(wave[:count]) for wave, count in zip(waves, counts, strict=True)]
            waves, counts = pad_sequence(spoken, batch_first=True), list(map(len, spoken))
        own = torch.tensor(counts, device=waves.device)
        given = None if min(counts) == waves.shape[1] else own
        first, kept = self.loud_part(self.framing.power(standardise(waves.detach(), given), given), own)
        if len(waves) == 1 and not torch.compiler.is_exporting():  # a slice is faster
            return standardise(waves[:, int(first) : int(first + kept)]), kept
        samples = first[:, None] + torch.arange(kept.max().item(), device=waves.device)
        return standardise(waves.gather(1, samples.clamp_max(waves.shape[1] - 1)), kept), kept

    def loud_part(self, power: Frames, own: Tensor) -> tuple[Tensor, Tensor]:
        """Its first sample and its length, (clips,) each, from the frames' power and the clips' lengths."""
        loud, clips = within(power, self.silence_db), power.clips
        onsets = (torch.arange(clips.shape[0], device=own.device) - power.starts[clips]) * self.framing.hop
        first = own.scatter_reduce(0, clips, onsets.where(loud, own[clips]), "amin")
        last = first.scatter_reduce(0, clips, onsets.where(loud, 0), "amax")
        return first, (last + self.framing.size).minimum(own) - first
