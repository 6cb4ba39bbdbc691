"""The CNN's layers in order: its convolutions, and whole runs of training steps.

A run is one call, which leaves Python's lock to the other folds. Step by step, with the caches full of
activations, Python's own work would add a third.
"""

from typing import NamedTuple

import numpy as np

from ser.kernels import dense, first_convolution, normalisation, second_convolution
from ser.kernels.compiling import kernel, routine
from ser.kernels.vectors import FLUSH_DENORMALS, swap_float_mode


class Blocks(NamedTuple):
    first: first_convolution.Layer
    first_norm: normalisation.Layer
    second: second_convolution.Layer
    second_norm: normalisation.Layer
    output: np.ndarray  # (clips, rows, columns, filters)


class Parameter(NamedTuple):
    """Flat views of a parameter, its gradient and AdamW's averages."""

    values: np.ndarray
    gradient: np.ndarray
    mean: np.ndarray
    mean_square: np.ndarray


@kernel
def convolve(blocks: Blocks, maps: np.ndarray, rows: np.ndarray, is_training: bool) -> None:
    """Fill `output` from those `rows` of `maps` (clips, height, width). Each clip has its own sums."""
    first, first_norm, second, second_norm, output = blocks
    first_convolution.forward(first, maps, rows)
    normalisation.forward(first_norm, first.pooled[: len(rows)], is_training, second.maps)
    second_convolution.forward(second, len(rows))
    normalisation.forward(second_norm, second.pooled[: len(rows)], is_training, output)


@routine
def _update(parameter: Parameter, factors: np.ndarray) -> None:
    """AdamW."""
    values, gradient, mean, mean_square = parameter
    shrink, mean_rate, square_rate, size, epsilon = factors[0], factors[1], factors[2], factors[3], factors[4]
    for each in range(len(values)):
        slope = gradient[each]
        level = mean[each] + mean_rate * (slope - mean[each])
        square = mean_square[each] + square_rate * (slope * slope - mean_square[each])
        mean[each], mean_square[each] = level, square
        values[each] = shrink * values[each] - size * level / (np.sqrt(square) + epsilon)


@kernel
def train(
    blocks: Blocks,
    layers: dense.Layers,
    parameters: tuple[Parameter, ...],
    data: tuple[np.ndarray, np.ndarray, np.ndarray],
    order: np.ndarray,
    draws: np.ndarray,
    factors: np.ndarray,
) -> float:
    """Take a step on each batch, and return the sum of their losses.

    `data` are all maps, labels and weights, and `order` (batches, size) their rows.
    `draws` (batches, dropped units) are random bytes, and `factors` (batches, 5) are AdamW's `step_factors`.
    """
    mode = swap_float_mode(FLUSH_DENORMALS)
    first, first_norm, second, second_norm, output = blocks
    (maps, labels, weights), size, loss = data, order.shape[1], 0.0
    for step in range(len(order)):
        rows, own_draws = order[step], draws[step]
        convolve(blocks, maps, rows, np.bool_(True))
        loss += dense.forward_and_back(layers, output, second.of_pooled, own_draws, rows, labels, weights)
        normalisation.backward(second_norm, second.pooled[:size], output, second.of_pooled)
        second_convolution.backward(second, size)
        normalisation.backward(first_norm, first.pooled[:size], second.maps, first.of_pooled)
        first_convolution.backward(first, size)
        for parameter in parameters:
            _update(parameter, factors[step])
    swap_float_mode(mode)
    return loss
