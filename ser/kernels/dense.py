"""The CNN's dropout, its small dense layers and its loss. Large products are left to BLAS."""

import math

import numpy as np

from ser.kernels.vectors import FLUSH_DENORMALS, inlined, reordered, swap_float_mode

Layer = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # weight, bias, and their gradients


@reordered
def drop(values: np.ndarray, draws: np.ndarray, rate: np.float32, kept: np.ndarray) -> None:
    """Fill `kept` with the `values` whose `draws` reach `rate`, scaled up. All are (clips, rows, columns)."""
    scale = np.float32(1 / (1 - rate))
    for clip, row in np.ndindex(values.shape[:2]):
        for column in range(values.shape[2]):
            kept[clip, row, column] = values[clip, row, column] * (scale * (draws[clip, row, column] >= rate))


@inlined
def _apply(layer: Layer, inputs: np.ndarray, outputs: np.ndarray) -> None:
    weight, bias, _, _ = layer
    for unit in range(len(outputs)):
        total = bias[unit]
        for each in range(len(inputs)):
            total += weight[unit, each] * inputs[each]
        outputs[unit] = total


@inlined
def _propagate(layer: Layer, inputs: np.ndarray, of_outputs: np.ndarray, of_inputs: np.ndarray) -> None:
    """Add one clip's share to the layer's gradients, and fill `of_inputs`."""
    weight, _, of_weight, of_bias = layer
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


@reordered
def finish(
    hidden: np.ndarray,
    draws: np.ndarray,
    rate: np.float32,
    layers: tuple[Layer, Layer],
    labels: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """A rectifier, dropout, a tanh layer, the classifier and the mean weighted loss, forward and back.

    `hidden` (clips, units) becomes its own gradient. `scratch` is four rows as wide as the widest layer.
    """
    mode = swap_float_mode(FLUSH_DENORMALS)
    dense, classifier = layers
    active, logits = scratch[0, : hidden.shape[1]], scratch[1, : len(classifier[0])]
    outputs, of_outputs = scratch[2, : len(dense[0])], scratch[3, : len(dense[0])]
    for layer in layers:
        layer[2].fill(0)
        layer[3].fill(0)
    loss, scale = 0.0, np.float32(1 / (1 - rate))
    for clip in range(len(hidden)):
        for unit in range(len(active)):
            is_on = not hidden[clip, unit] <= 0 and draws[clip, unit] >= rate  # NaN passes, to be noticed
            active[unit] = hidden[clip, unit] * scale if is_on else 0
        _apply(dense, active, outputs)
        for unit in range(len(outputs)):
            outputs[unit] = math.tanh(outputs[unit])
        _apply(classifier, outputs, logits)
        loss += _cross_entropy(logits, labels[clip], weights[clip] / len(hidden))
        _propagate(classifier, outputs, logits, of_outputs)
        for unit in range(len(outputs)):
            of_outputs[unit] *= 1 - outputs[unit] * outputs[unit]
        _propagate(dense, active, of_outputs, hidden[clip])
        for unit in range(len(active)):
            hidden[clip, unit] *= scale * (active[unit] != 0)
    swap_float_mode(mode)
    return loss
