"""The waveform itself as a feature, for stages that train their own front end or encoder."""

import numpy as np
import torch
from torch import Tensor

from ser.audio.activity import find_speech
from ser.features.batches import Lengths, checked_lengths
from ser.features.speech import detected_speech
from ser.frames import Frames
from ser.parts import Feature


def as_frames(waves: list[Tensor]) -> Frames:
    """Each (samples,) -> frames of one sample each."""
    return Frames(torch.cat(waves)[:, None], torch.tensor(list(map(len, waves)), device=waves[0].device))


def as_waves(frames: Frames) -> tuple[Tensor, ...]:
    return frames.values[:, 0].split(frames.lengths.tolist())


def _clips(waves: Tensor, lengths: Lengths) -> list[Tensor]:
    return [wave[:count] for wave, count in zip(waves, checked_lengths(waves, lengths), strict=True)]


class Waveform(Feature, kind="waveform"):
    """(clips, samples) -> frames of one sample each, (all samples, 1). It is never cached.

    With `detect`, each clip is cut to its detected speech.
    """

    gives = "waves"

    def __init__(self, detect: bool = False) -> None:
        super().__init__()
        self.detect = detect

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        return as_frames([detected_speech(clip) if self.detect else clip for clip in _clips(waves, lengths)])


class SpeechSpans(Feature, kind="speech_spans"):
    """Frames (spans, 2): where the speech starts and ends. Cached, they spare each epoch the detector."""

    gives = "frames"
    stays_on_cpu = True

    def __init__(self) -> None:
        super().__init__()

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        spans = []
        for clip in _clips(waves, lengths):
            kept = np.zeros(len(clip), np.int8)
            kept[find_speech(clip.numpy()).samples(len(clip))] = 1
            spans.append(torch.from_numpy(np.diff(kept, prepend=0, append=0).nonzero()[0]).view(-1, 2))
        return Frames(torch.cat(spans), torch.tensor(list(map(len, spans))))
