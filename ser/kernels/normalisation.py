"""Batch normalisation and the rectifier after it, with a channel in each lane of a vector."""

from typing import Any

import numpy as np

from ser.kernels.vectors import LANES, aligned, inlined, kernel, load, maximum, store, where_positive, zeros

RUN = 128  # cells summed apart from the total, which keeps float32 sums accurate


class Normalisation:
    """For values of up to `shape` (clips, ..., channels). `backward` follows a `forward` that trained."""

    def __init__(self, shape: tuple[int, ...], gain: np.ndarray, bias: np.ndarray, epsilon: float) -> None:
        self.gain, self.bias, self.epsilon = gain, bias, np.float32(epsilon)
        self.output, self.moments, self.scale = aligned(shape), aligned((2, len(gain))), aligned(gain.shape)

    def forward(
        self, values: np.ndarray, running: tuple[np.ndarray, np.ndarray], momentum: float
    ) -> np.ndarray:
        """With a `momentum`, by the values' own mean and variance, which move `running`. Else by those."""
        output = self.output[: len(values)]
        self.cells, self.rectified = values.reshape(-1, len(self.gain)), output.reshape(-1, len(self.gain))
        if momentum:
            _measure(self.cells, self.moments, *running, momentum)
        else:
            self.moments[:] = running
        _rectify(self.cells, self.moments, self.epsilon, self.gain, self.bias, self.scale, self.rectified)
        return output

    def backward(self, gradient: np.ndarray, of_gain: np.ndarray, of_bias: np.ndarray) -> None:
        """Turn the output's `gradient` into that of the values, in place, and fill the other two."""
        arriving = gradient.reshape(self.cells.shape)
        _backward(
            self.cells, self.rectified, self.moments, self.epsilon, self.scale, arriving, of_gain, of_bias
        )


@inlined
def _mean(values: np.ndarray, group: int, centre: Any, squared: bool) -> Any:
    total = zeros(values)
    for first in range(0, len(values), RUN):
        run = zeros(values)
        for cell in range(first, min(first + RUN, len(values))):
            offset = load(values[cell], group) - centre
            run = run + (offset * offset if squared else offset)
        total = total + run
    return total / len(values)


@kernel
def _measure(
    values: np.ndarray,
    moments: np.ndarray,
    running_mean: np.ndarray,
    running_variance: np.ndarray,
    momentum: float,
) -> None:
    for group in range(values.shape[1] // LANES):
        mean = _mean(values, group, zeros(values), False)
        store(moments[0], group, mean)
        store(moments[1], group, _mean(values, group, mean, True))
    unbiased = len(values) / max(len(values) - 1, 1)
    for channel in range(values.shape[1]):
        running_mean[channel] += momentum * (moments[0, channel] - running_mean[channel])
        running_variance[channel] += momentum * (unbiased * moments[1, channel] - running_variance[channel])


@kernel
def _rectify(
    values: np.ndarray,
    moments: np.ndarray,
    epsilon: np.float32,
    gain: np.ndarray,
    bias: np.ndarray,
    scale: np.ndarray,
    output: np.ndarray,
) -> None:
    for channel in range(len(gain)):
        scale[channel] = gain[channel] / np.sqrt(moments[1, channel] + epsilon)
    for cell in range(len(values)):
        for group in range(len(gain) // LANES):
            offset = load(values[cell], group) - load(moments[0], group)
            level = offset * load(scale, group) + load(bias, group)
            store(output[cell], group, maximum(zeros(output), level))  # in this order, NaN stays NaN


@kernel
def _backward(
    values: np.ndarray,
    output: np.ndarray,
    moments: np.ndarray,
    epsilon: np.float32,
    scale: np.ndarray,
    gradient: np.ndarray,
    of_gain: np.ndarray,
    of_bias: np.ndarray,
) -> None:
    groups = len(scale) // LANES
    for group in range(groups):
        store(of_gain, group, 0)
        store(of_bias, group, 0)
    for first in range(0, len(values), RUN):
        for group in range(groups):
            plain = weighted = zeros(values)
            for cell in range(first, min(first + RUN, len(values))):
                passed = where_positive(load(output[cell], group), load(gradient[cell], group))
                store(gradient[cell], group, passed)
                plain = plain + passed
                weighted = weighted + passed * (load(values[cell], group) - load(moments[0], group))
            store(of_bias, group, load(of_bias, group) + plain)
            store(of_gain, group, load(of_gain, group) + weighted)

    # Normalising removes the gradient's level, and its slope against the values.
    for first in range(0, len(values), RUN):
        for group in range(groups):
            level = load(of_bias, group) / len(values)
            slope = load(of_gain, group) / ((load(moments[1], group) + epsilon) * len(values))
            for cell in range(first, min(first + RUN, len(values))):
                removed = level + slope * (load(values[cell], group) - load(moments[0], group))
                store(gradient[cell], group, (load(gradient[cell], group) - removed) * load(scale, group))
    for channel in range(len(scale)):
        of_gain[channel] /= np.sqrt(moments[1, channel] + epsilon)
