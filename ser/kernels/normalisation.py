"""Batch normalisation and the rectifier after it, with a channel in each lane of a vector."""

from typing import NamedTuple

import numpy as np

from ser.kernels.compiling import routine
from ser.kernels.moments import moment
from ser.kernels.vectors import LANES, load, maximum, store, where_positive, zeros

RUN = 128  # cells summed apart from the total, which keeps float32 sums accurate


class Layer(NamedTuple):
    """Each `of_` array is a gradient. All arrays are (channels,)."""

    gain: np.ndarray
    of_gain: np.ndarray
    bias: np.ndarray
    of_bias: np.ndarray
    running_mean: np.ndarray
    running_variance: np.ndarray
    momentum: float
    epsilon: float
    mean: np.ndarray
    variance: np.ndarray  # with epsilon
    scale: np.ndarray


@routine
def forward(layer: Layer, maps: np.ndarray, is_training: bool, rectified: np.ndarray) -> None:
    """Fill `rectified` from `maps` (..., channels). In training their own moments count, and are noted."""
    channels = len(layer.gain)
    values, output = maps.reshape(-1, channels), rectified.reshape(-1, channels)
    mean, variance, scale, bias = layer.mean, layer.variance, layer.scale, layer.bias
    for group in range(channels // LANES if is_training else 0):
        store(mean, group, moment(values, group, zeros(values), False, RUN))
        store(variance, group, moment(values, group, load(mean, group), True, RUN))
    for each in range(channels):
        if is_training:
            unbiased = variance[each] * len(values) / max(len(values) - 1, 1)
            layer.running_mean[each] += layer.momentum * (mean[each] - layer.running_mean[each])
            layer.running_variance[each] += layer.momentum * (unbiased - layer.running_variance[each])
        else:
            mean[each], variance[each] = layer.running_mean[each], layer.running_variance[each]
        variance[each] += layer.epsilon
        scale[each] = layer.gain[each] / np.sqrt(variance[each])
    for cell in range(len(values)):
        for group in range(channels // LANES):
            level = (load(values[cell], group) - load(mean, group)) * load(scale, group) + load(bias, group)
            store(output[cell], group, maximum(zeros(output), level))  # in this order, NaN stays NaN


@routine
def backward(layer: Layer, maps: np.ndarray, rectified: np.ndarray, gradient: np.ndarray) -> None:
    """Turn the `gradient` of `rectified` into that of `maps`, and fill `of_gain` and `of_bias`."""
    shape = (-1, len(layer.gain))
    values, output, arriving = maps.reshape(shape), rectified.reshape(shape), gradient.reshape(shape)
    of_gain, of_bias, groups = layer.of_gain, layer.of_bias, len(layer.gain) // LANES
    of_gain.fill(0)
    of_bias.fill(0)
    for first in range(0, len(values), RUN):
        for group in range(groups):
            plain = weighted = zeros(values)
            mean = load(layer.mean, group)
            for cell in range(first, min(first + RUN, len(values))):
                passed = where_positive(load(output[cell], group), load(arriving[cell], group))
                store(arriving[cell], group, passed)
                plain, weighted = plain + passed, weighted + passed * (load(values[cell], group) - mean)
            store(of_bias, group, load(of_bias, group) + plain)
            store(of_gain, group, load(of_gain, group) + weighted)

    # Normalising removes the gradient's level, and its slope against the values.
    for first in range(0, len(values), RUN):
        for group in range(groups):
            mean, scale = load(layer.mean, group), load(layer.scale, group)
            level = load(of_bias, group) / len(values)
            slope = load(of_gain, group) / (load(layer.variance, group) * len(values))
            for cell in range(first, min(first + RUN, len(values))):
                removed = level + slope * (load(values[cell], group) - mean)
                store(arriving[cell], group, (load(arriving[cell], group) - removed) * scale)
    for each in range(len(of_gain)):
        of_gain[each] /= np.sqrt(layer.variance[each])
