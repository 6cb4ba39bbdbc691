"""The auditory spectrogram in one loop over the samples, with a channel in each lane of a vector.

Lateral inhibition needs each channel's lower neighbour, so a group's first lane repeats the last lane of
the group before, and gives no output. The groups are then independent, and their state fits in registers.
"""

from typing import Any

import numpy as np

from ser.kernels.vectors import (
    FLUSH_DENORMALS,
    LANES,
    aligned,
    inlined,
    kernel,
    lane_below,
    load,
    maximum,
    minimum,
    store,
    swap_float_mode,
    zeros,
)

COEFFICIENTS = 13  # a gain, and three for each of four sections
# Each section reads its predecessor's previous output, so that all run at once. The result is this late.
DELAY = 4

# The minimax fit tanh(x) = TANH_SCALE * x * P(x²) / Q(x²) up to TANH_LIMIT, with a relative error of 1e-6.
TANH_LIMIT, TANH_SCALE = 7.0, 0.027751925654485893
P2, P1, P0 = 573.8708727835023, 30837.463139230487, 250262.41585395567
Q2, Q1, Q0 = 146.9032211095115, 3170.835634740664, 6945.271134989385


def auditory_lanes(
    wave: np.ndarray, gain: np.ndarray, sections: np.ndarray, membrane: float, leak: float, hop: int
) -> np.ndarray:
    """A standardised clip (samples,) -> (groups, frames, LANES).

    `gain` (filters,) scales the sigmoid's input, `sections` is (filters, 4, 3), and `membrane` and `leak`
    are the poles of the hair cell and the integrator.
    """
    filters, frames = len(gain), -(-len(wave) // hop)
    in_lane = np.minimum(np.arange(0, filters - 1, LANES - 1)[:, None] + np.arange(LANES), filters - 1)
    coefficients = aligned((len(in_lane), COEFFICIENTS, LANES))
    # sigmoid(x) - 0.5 is tanh(x / 2) / 2.
    coefficients[:] = np.column_stack([gain / 2, sections.reshape(filters, -1)])[in_lane].swapaxes(1, 2)
    scale = TANH_SCALE / 2 * (1 - membrane) * (1 - leak) / hop

    # The hair cell's difference commutes with the filters, so it is taken once for all of them.
    velocity = np.zeros(frames * hop + DELAY, np.float32)
    velocity[: len(wave)] = wave
    velocity[1 : len(wave) + 1] -= wave
    lanes = aligned((len(in_lane), frames, LANES))
    for group, output in zip(coefficients, lanes, strict=True):
        _run_group(velocity, group, np.float32(membrane), np.float32(leak), np.float32(scale), hop, output)
    return lanes


def channel_rows(lanes: np.ndarray, channels: int) -> np.ndarray:
    """(groups, columns, LANES) -> (channels, columns)."""
    return lanes[:, :, 1:].swapaxes(1, 2).reshape(-1, lanes.shape[1])[:channels]


@inlined
def _load_section(coefficients: np.ndarray, section: int) -> Any:
    first = 1 + 3 * section
    return load(coefficients, first), load(coefficients, first + 1), load(coefficients, first + 2)


@inlined
def _advance(section: Any, state: Any, signal: Any) -> Any:
    (keep, feedback, leak), (out, stored) = section, state
    return keep * out + (feedback * stored + signal), leak * stored + out


@inlined
def _unscaled_tanh(x: Any) -> Any:
    x = minimum(maximum(x, -TANH_LIMIT), TANH_LIMIT)
    square = x * x
    return x * (((square + P2) * square + P1) * square + P0) / (((square + Q2) * square + Q1) * square + Q0)


@kernel
def _run_group(
    velocity: np.ndarray,
    coefficients: np.ndarray,
    membrane: np.float32,
    leak: np.float32,
    scale: np.float32,
    hop: int,
    output: np.ndarray,
) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)
    gain = load(coefficients, 0)
    section_1, section_2 = _load_section(coefficients, 0), _load_section(coefficients, 1)
    section_3, section_4 = _load_section(coefficients, 2), _load_section(coefficients, 3)
    potential = level = total = zero = zeros(output)
    first = second = third = fourth = (zero, zero)
    frame, remaining = 0, hop + DELAY
    for time in range(len(velocity)):
        potential = potential * membrane + _unscaled_tanh(fourth[0])
        level = level * leak + maximum(potential - lane_below(potential), zero)
        total = total + level
        fourth = _advance(section_4, fourth, third[0])
        third = _advance(section_3, third, second[0])
        second = _advance(section_2, second, first[0])
        first = _advance(section_1, first, gain * velocity[time])
        remaining -= 1
        if remaining == 0:
            store(output, frame, total * scale)
            frame, remaining, total = frame + 1, hop, zero
    swap_float_mode(mode)
