"""Stages that rescale each number by itself."""

import torch
from torch import Tensor

from ser.frames import Frames, Value
from ser.parts import Inputs, Stage, TrainingRows, in_batches
from ser.support.settings import Positive


class Log(Stage, kind="log"):
    """The logarithm above a fixed floor, which keeps silence finite."""

    takes = ("vector", "map")
    gives = None

    def __init__(self, floor: Positive = 1e-12) -> None:
        super().__init__()
        self.floor = floor

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.clamp_min(self.floor).log()


class Standardise(Stage, kind="standardise"):
    """Zero mean and unit variance in each cell, over the training clips or their frames."""

    takes = ("vector", "map", "frames")
    gives = None
    mean: Tensor
    deviation: Tensor

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        count, centre, squares = 0, torch.zeros(()), torch.zeros(())
        for batch in inputs.batches():  # merged as by Chan, Golub and LeVeque
            values = batch.values if isinstance(batch, Frames) else batch
            deviation, mean = torch.std_mean(values, dim=0, correction=0)
            shift, share = mean.double() - centre, len(values) / (count + len(values))
            squares = squares + len(values) * deviation.double().square() + count * share * shift.square()
            count, centre = count + len(values), centre + share * shift
        deviation, mean = (squares / count).sqrt().to(mean), centre.to(mean)
        # A cell that varies by rounding alone must not be blown up.
        constant = deviation <= 1e-6 * mean.abs()
        self.keep(mean=mean, deviation=deviation.masked_fill(constant, 1))

    def forward(self, inputs: Value) -> Value:
        if isinstance(inputs, Frames):
            return Frames((inputs.values - self.mean) / self.deviation, inputs.lengths)
        return (inputs - self.mean).div_(self.deviation)
