"""Frames that carry a fact about their whole clip to the head."""

import torch
from torch import Tensor

from ser.frames import Frames
from ser.parts import Feature


class TaggedFrames(Feature, kind="tagged_frames"):
    """The `frames` feature, with the clip's `tag` vector, such as its mean pitch, appended to each frame."""

    gives = "frames"

    def __init__(self, frames: Feature, tag: Feature) -> None:
        super().__init__()
        self.frames, self.tag = frames, tag

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Frames:
        """(clips, samples) -> frames of the two widths together."""
        frames, tags = self.frames(waves, lengths), self.tag(waves, lengths)
        return Frames(torch.cat([frames.values, tags[frames.clips]], dim=1), frames.lengths)
