"""The waveform itself as a feature, for stages that train their own front end."""

import torch
from torch import Tensor

from ser.features.batches import Lengths, checked_lengths
from ser.frames import Frames, length_mask
from ser.parts import Feature


class Waveform(Feature, kind="waveform"):
    """(clips, samples) -> frames of one sample each, (all samples, 1). It is never cached."""

    gives = "waves"

    def __init__(self) -> None:
        super().__init__()

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        own = torch.tensor(checked_lengths(waves, lengths), device=waves.device)
        return Frames.select(waves[..., None], length_mask(own, waves.shape[1]))
