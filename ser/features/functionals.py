"""A clip's frames to a few numbers."""

import torch
from torch import Tensor

from ser.frames import Frames


def masked(frames: Frames, chosen: Tensor) -> Frames:
    """The frames where `chosen` (all frames,) holds. A clip with none keeps its first."""
    counts = torch.zeros_like(frames.lengths).index_add_(0, frames.clips, chosen.long())
    chosen = chosen.index_put((frames.starts,), chosen[frames.starts] | (counts == 0))
    return Frames(frames.values[chosen], counts.clamp_min(1))


def summarise(frames: Frames) -> Tensor:
    """(clips, 5 · width): all the means, then the deviations, maxima, minima and ranges."""
    mean, highest, lowest = frames.reduce("mean"), frames.reduce("max"), frames.reduce("min")
    variance = Frames((frames.values - mean[frames.clips]).square(), frames.lengths).reduce("mean")
    # The root's slope is infinite at zero.
    deviation = variance.clamp_min(torch.finfo(variance.dtype).tiny).sqrt()
    return torch.cat([mean, deviation, highest, lowest, highest - lowest], dim=1)
