"""The CNN's dense layers, their dropout and the loss, forward and back."""

import math
from typing import NamedTuple

import numpy as np

from ser.kernels.alignment import aligned_zeros
from ser.kernels.compiling import inlined, reordered_routine, routine
from ser.kernels.products import COLUMNS, ROWS, multiply


class Linear(NamedTuple):
    """Each `of_` array is a gradient."""

    weight: np.ndarray
    of_weight: np.ndarray
    bias: np.ndarray
    of_bias: np.ndarray


class Layers(NamedTuple):
    """Dropout, `wide`, a rectifier, dropout, `narrow`, tanh and `classifier`."""

    wide: Linear
    narrow: Linear
    classifier: Linear
    rate: np.float32
    by_clip: np.ndarray  # (clips, inputs): what dropout kept, and later its gradient
    by_input: np.ndarray  # (inputs, clips)
    hidden: np.ndarray  # (units, clips), and later its gradient
    scratch: np.ndarray  # five rows as wide as the widest layer


def layers(clips: int, wide: Linear, narrow: Linear, classifier: Linear, rate: float) -> Layers:
    (units, inputs), lanes = wide.weight.shape, clips + -clips % COLUMNS
    shapes = (lanes, inputs), (inputs, lanes), (units, lanes), (5, max(units, *classifier.weight.shape))
    return Layers(wide, narrow, classifier, np.float32(rate), *map(aligned_zeros, shapes))


@inlined
def _kept(draw: np.uint8, rate: np.float32) -> np.float32:
    """Dropout's factor."""
    return np.float32(1 / (1 - rate)) * (np.float32(draw) >= min(np.float32(255), np.float32(256) * rate))


@inlined
def _apply(layer: Linear, inputs: np.ndarray, outputs: np.ndarray) -> None:
    weight, _, bias, _ = layer
    for unit in range(len(outputs)):
        total = bias[unit]
        for each in range(len(inputs)):
            total += weight[unit, each] * inputs[each]
        outputs[unit] = total


@inlined
def _propagate(layer: Linear, inputs: np.ndarray, of_outputs: np.ndarray, of_inputs: np.ndarray) -> None:
    """Add one clip's share to the layer's gradients, and fill `of_inputs`."""
    weight, of_weight, _, of_bias = layer
    of_inputs.fill(0)
    for unit in range(len(of_outputs)):
        arriving = of_outputs[unit]
        of_bias[unit] += arriving
        for each in range(len(inputs)):
            of_weight[unit, each] += arriving * inputs[each]
        for each in range(len(inputs)):
            of_inputs[each] += arriving * weight[unit, each]


@inlined
def _cross_entropy(logits: np.ndarray, label: int, weight: float) -> float:
    """The weighted loss. `logits` become its gradient."""
    highest, total = logits[0], 0.0
    for logit in logits:
        highest = max(highest, logit)
    for logit in logits:
        total += math.exp(logit - highest)
    normaliser = highest + math.log(total)
    loss = normaliser - logits[label]
    for each in range(len(logits)):
        logits[each] = weight * (math.exp(logits[each] - normaliser) - (each == label))
    return weight * loss


@reordered_routine
def _after_wide(layers: Layers, clip: int, draws: np.ndarray, label: int, weight: float) -> float:
    """One clip's weighted loss. Its column of `hidden` becomes its gradient."""
    wide, narrow, classifier, rate, _, _, hidden, scratch = layers
    active, of_active = scratch[0, : len(wide.bias)], scratch[1, : len(wide.bias)]
    outputs, of_outputs = scratch[2, : len(narrow.bias)], scratch[3, : len(narrow.bias)]
    logits = scratch[4, : len(classifier.bias)]
    for unit in range(len(active)):
        level = hidden[unit, clip] + wide.bias[unit]
        active[unit] = level * (level > 0) * _kept(draws[unit], rate)
    _apply(narrow, active, outputs)
    for unit in range(len(outputs)):
        outputs[unit] = math.tanh(outputs[unit])
    _apply(classifier, outputs, logits)
    loss = _cross_entropy(logits, label, weight)
    _propagate(classifier, outputs, logits, of_outputs)
    for unit in range(len(outputs)):
        of_outputs[unit] *= 1 - outputs[unit] * outputs[unit]
    _propagate(narrow, active, of_outputs, of_active)
    for unit in range(len(active)):
        hidden[unit, clip] = of_active[unit] * (active[unit] != 0) * _kept(draws[unit], rate)
        wide.of_bias[unit] += hidden[unit, clip]
    return loss


@routine
def forward_and_back(
    layers: Layers,
    maps: np.ndarray,
    of_maps: np.ndarray,
    draws: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> float:
    """The mean weighted loss of `maps` (clips, rows, columns, filters), and every gradient.

    `draws` are random bytes, for both dropouts in turn. The batch holds the `rows` of `labels` and `weights`.
    """
    wide, narrow, classifier, rate, by_clip, by_input, hidden, _ = layers
    clips, filters, (units, inputs) = len(rows), maps.shape[3], wide.weight.shape
    cells, later_draws = inputs // filters, draws[clips * inputs :]
    values, of_values = maps.reshape(-1, cells, filters), of_maps.reshape(-1, cells, filters)
    for each, clip in np.ndindex(filters, clips):  # torch flattens filter by filter
        for cell in range(cells):
            at = np.uint64(each * cells + cell)
            kept = values[clip, cell, each] * _kept(draws[np.uint64(clip * inputs) + at], rate)
            by_clip[clip, at] = by_input[at, clip] = kept
    multiply(wide.weight, by_input, hidden)

    loss = 0.0
    wide.of_bias.fill(0)
    for layer in (narrow, classifier):
        layer.of_weight.fill(0)
        layer.of_bias.fill(0)
    for clip, row in enumerate(rows):
        loss += _after_wide(layers, clip, later_draws[clip * units :], labels[row], weights[row] / clips)

    multiply(hidden, by_clip[:clips], wide.of_weight)
    multiply(hidden.T, wide.weight, by_clip[: clips + -clips % ROWS])
    for clip, each in np.ndindex(clips, filters):
        for cell in range(cells):
            at = np.uint64(each * cells + cell)
            factor = _kept(draws[np.uint64(clip * inputs) + at], rate)
            of_values[clip, cell, each] = by_clip[clip, at] * factor
    return loss
