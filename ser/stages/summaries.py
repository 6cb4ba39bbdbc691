"""Stages that turn a clip's frames, however many, into one vector."""

import torch
from torch import Tensor

from ser.features.functionals import masked, summarise
from ser.frames import Frames
from ser.parts import Stage, TrainingRows
from ser.support.settings import Size


class Resample(Stage, kind="resample"):
    """Each track, interpolated linearly at a fixed number of points from its first frame to its last."""

    takes = ("frames",)

    def __init__(self, points: Size = 50) -> None:
        super().__init__()
        self.points = points

    def forward(self, inputs: Frames) -> Tensor:
        """-> (clips, points * width)"""
        steps = torch.linspace(0, 1, self.points, dtype=inputs.values.dtype, device=inputs.device)
        places = steps * (inputs.lengths[:, None] - 1)
        before = inputs.values[inputs.starts[:, None] + places.floor().long()]
        after = inputs.values[inputs.starts[:, None] + places.ceil().long()]
        return torch.lerp(before, after, places.frac()[..., None]).flatten(1)


class TrackStatistics(Stage, kind="track_statistics"):
    """Mean, deviation, maximum, minimum and range of each track and of its first difference.

    With `skip_zeros`, a frame of zeros is a gap, as in a pitch track: it and the steps to and from it are
    left out. Statistics of nothing are zero.
    """

    takes = ("frames",)

    def __init__(self, skip_zeros: bool = False) -> None:
        super().__init__()
        self.skip_zeros = skip_zeros

    def forward(self, inputs: Frames) -> Tensor:
        """-> (clips, 10 * width)"""
        present = inputs.values.any(dim=1) | (not self.skip_zeros)
        follows = (present & present.roll(1)).index_fill(0, inputs.starts, False)
        steps = Frames((inputs.values - inputs.values.roll(1, dims=0)) * follows[:, None], inputs.lengths)
        return torch.cat([summarise(masked(inputs, present)), summarise(masked(steps, follows))], dim=1)


class Moments(Stage, kind="moments"):
    """The mean of a clip's frames and, if a `reduction` such as PCA is given, their covariance after it."""

    takes = ("frames",)

    def __init__(self, reduction: Stage | None = None) -> None:
        super().__init__()
        self.reduction = reduction

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        if self.reduction is not None:
            self.reduction.fit(inputs, rows)

    def forward(self, inputs: Frames) -> Tensor:
        """-> (clips, width), followed by the covariance's upper triangle."""
        if self.reduction is None:
            return inputs.reduce("mean")
        reduced = self.reduction(inputs)
        centred = reduced.values - reduced.reduce("mean")[inputs.clips]
        row, column = torch.triu_indices(centred.shape[1], centred.shape[1], device=inputs.device)
        covariance = Frames(centred[:, row] * centred[:, column], inputs.lengths).reduce("mean")
        return torch.cat([inputs.reduce("mean"), covariance], dim=1)
