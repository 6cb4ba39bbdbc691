"""The auditory spectrogram in one loop over the samples, with a channel in each lane of a vector.

Lateral inhibition needs each channel's lower neighbour, so a group's first lane repeats the last lane of
the group before, and gives no output. The groups are then independent, and their state fits in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from ser.kernels.alignment import aligned, aligned_copy
from ser.kernels.compiling import inlined, kernel, reordered, routine
from ser.kernels.tanh import LIMIT, LINEAR, P0, P1, Q0, Q1, Q2, SCALE
from ser.kernels.vectors import (
    FLUSH_DENORMALS,
    LANES,
    lane_below,
    load,
    lower_half,
    maximum,
    minimum,
    on_stack,
    store,
    swap_float_mode,
    where_positive,
    zeros,
)

# Each step of a loop reads what its predecessor made of the sample before, so that all steps run at once.
# The filters' output is this many samples late, and the tanh's later still.
FILTER_DELAY, TANH_DELAY = 4, 3
BLOCK = 64  # samples that pass from loop to loop, where one loop's state would not fit in the registers


class Cochlea(NamedTuple):
    """What the loops need to know."""

    sections: np.ndarray  # (groups, 4, LANES)
    filters: int
    membrane: np.float32  # the hair cell's pole
    leak: np.float32  # the integrator's pole
    scale: np.float32  # all the gains that follow the tanh
    hop: int


def arrange(sections: np.ndarray, membrane: float, leak: float, hop: int) -> Cochlea:
    """`sections` (filters, 4) are those of `CochlearFilterbank`, with the gain of the tanh's input."""
    packed = aligned_copy(sections[_filter_in_lane(len(sections))].swapaxes(1, 2))
    scale = SCALE / 2 * (1 - membrane) * (1 - leak) / hop
    return Cochlea(packed, len(sections), np.float32(membrane), np.float32(leak), np.float32(scale), hop)


def standard_velocity(wave: np.ndarray, silence: float, hop: int) -> tuple[np.ndarray, float]:
    """A clip (samples,) -> its first difference once standardised, padded for the loops, and its deviation.

    That difference is the hair cell's. It commutes with the filters, so it is taken once for all of them.
    """
    velocity = np.zeros(len(wave) + -len(wave) % hop + FILTER_DELAY + TANH_DELAY, np.float32)
    return velocity, _fill_velocity(np.ascontiguousarray(wave), silence, velocity)


def spectrogram(velocity: np.ndarray, cochlea: Cochlea) -> np.ndarray:
    """A clip's `standard_velocity` -> (channels, frames)."""
    lanes = aligned((len(cochlea.sections), len(velocity) // cochlea.hop, LANES))
    _spectrogram(velocity, cochlea, lanes)
    return channel_rows(lanes, cochlea.filters - 1)


def channel_rows(lanes: np.ndarray, channels: int) -> np.ndarray:
    """(groups, columns, LANES) -> (channels, columns)."""
    return lanes[:, :, 1:].swapaxes(1, 2).reshape(-1, lanes.shape[1])[:channels]


def sensitivities(velocity: np.ndarray, cochlea: Cochlea, gradient: np.ndarray) -> np.ndarray:
    """How a loss changes as each of three signals is added to a filter's output. Returns (3, filters).

    They are that output itself, and the change and the value of a fifth section. `gradient` (channels,
    frames) is the loss's, for this clip's spectrogram.
    """
    channels, frames = gradient.shape
    filters = _filter_in_lane(channels + 1)
    has_output = np.diff(filters, prepend=channels) > 0
    by_lane = np.zeros((len(filters), frames, LANES), np.float32)
    by_lane.swapaxes(1, 2)[has_output] = gradient
    sums = np.zeros((len(filters), 3, 2, LANES), np.float32)
    _sensitivities(velocity, cochlea, by_lane, sums)
    own, below = sums.transpose(2, 1, 0, 3)[:, :, has_output]
    return np.pad(own, [(0, 0), (1, 0)]) - np.pad(below, [(0, 0), (0, 1)])


def _filter_in_lane(filters: int) -> np.ndarray:
    """(groups, LANES). Spare lanes repeat the last filter."""
    return np.minimum(np.arange(0, filters - 1, LANES - 1)[:, None] + np.arange(LANES), filters - 1)


@reordered
def _fill_velocity(wave: np.ndarray, silence: float, velocity: np.ndarray) -> float:
    first, later = np.float64(wave[0]), wave[1:]
    total = squares = 0.0
    for time in range(len(wave)):
        offset = wave[time] - first  # so that a constant clip gives exactly zero
        total, squares = total + offset, squares + offset * offset
    mean = total / len(wave)
    deviation = np.sqrt(abs(squares / len(wave) - mean * mean))
    scale = 1 / max(deviation, silence)
    for time in range(len(later)):
        velocity[time + 1] = (np.float64(later[time]) - wave[time]) * scale
    velocity[0], velocity[len(wave)] = -mean * scale, (mean - (wave[-1] - first)) * scale
    return deviation


@inlined
def _load_sections(sections: np.ndarray) -> Any:
    return (load(sections, 0), load(sections, 1)), (load(sections, 2), load(sections, 3))


@inlined
def _advance(pole: Any, state: Any, added: Any) -> Any:
    """One step of a section, whose state is a change and a value. Half the operations are mere sums."""
    (keep, feedback), (change, value) = pole, state
    return keep * change + (feedback * value + added[0]), (value + added[1]) + change


@inlined
def _filter(entry: Any, pole: Any, states: Any, sample: np.float32) -> Any:
    first, second, third, fourth = states
    return (
        _advance(pole, first, (entry[0] * sample, entry[1] * sample)),
        _advance(pole, second, first),
        _advance(pole, third, second),
        _advance(pole, fourth, third),
    )


@inlined
def _clamp(x: Any) -> Any:
    return minimum(maximum(x, -LIMIT), LIMIT)


@inlined
def _fraction(x: Any) -> Any:
    square = x * x
    return (square + P1) * square + P0, ((square + Q2) * square + Q1) * square + Q0


@inlined
def _integrate(potential: Any, level: Any, tanh: Any, zero: Any, cochlea: Cochlea) -> Any:
    """The hair cell's low-pass, lateral inhibition and the leak."""
    potential = potential * cochlea.membrane + tanh
    return potential, level * cochlea.leak + maximum(potential - lane_below(potential), zero)


@inlined
def _run_in_blocks(velocity: np.ndarray, entry: Any, pole: Any, cochlea: Cochlea, output: np.ndarray) -> None:
    """`_run_lanes` as three loops in turn, for processors with 16 vector registers."""
    block = on_stack(BLOCK)
    potential = level = total = zero = zeros(output)
    rest = zero, zero
    states = rest, rest, rest, rest
    frame, remaining = 0, cochlea.hop + FILTER_DELAY
    for first in range(0, len(velocity), BLOCK):
        samples = velocity[first : first + BLOCK]
        for time in range(len(samples)):
            store(block, time, states[3][1])
            states = _filter(entry, pole, states, samples[time])
        for time in range(len(samples)):
            x = _clamp(load(block, time))
            numerator, denominator = _fraction(x)
            store(block, time, x * (numerator / denominator + LINEAR))
        for time in range(len(samples)):
            potential, level = _integrate(potential, level, load(block, time), zero, cochlea)
            total = total + level
            remaining -= 1
            if remaining == 0:
                store(output, frame, total * cochlea.scale)
                frame, remaining, total = frame + 1, cochlea.hop, zero


@inlined
def _run_lanes(
    velocity: np.ndarray, entry: Any, pole: Any, zero: Any, cochlea: Cochlea, output: np.ndarray
) -> None:
    x = x_before = x_earlier = ratio = potential = level = total = zero
    fraction, rest = _fraction(zero), (zero, zero)
    states = rest, rest, rest, rest
    frame, remaining = 0, cochlea.hop + FILTER_DELAY + TANH_DELAY
    for time in range(len(velocity)):
        potential, level = _integrate(potential, level, x_earlier * (ratio + LINEAR), zero, cochlea)
        total = total + level
        ratio, x_earlier = fraction[0] / fraction[1], x_before
        fraction, x_before = _fraction(x), x
        x = _clamp(states[3][1])
        states = _filter(entry, pole, states, velocity[time])
        remaining -= 1
        if remaining == 0:
            store(output, frame, total * cochlea.scale)
            frame, remaining, total = frame + 1, cochlea.hop, zero


@inlined
def _halves(pair: Any) -> Any:
    return lower_half(pair[0]), lower_half(pair[1])


@routine
def run_group(velocity: np.ndarray, cochlea: Cochlea, group: int, output: np.ndarray) -> None:
    """Write one group's frames to the start of `output` (frames or more, LANES)."""
    (entry, pole), zero = _load_sections(cochlea.sections[group]), zeros(output)
    if LANES < 16:
        _run_in_blocks(velocity, entry, pole, cochlea, output)
    elif cochlea.filters - group * (LANES - 1) > LANES // 2:
        _run_lanes(velocity, entry, pole, zero, cochlea, output)
    else:
        _run_lanes(velocity, _halves(entry), _halves(pole), lower_half(zero), cochlea, output)


@kernel
def _spectrogram(velocity: np.ndarray, cochlea: Cochlea, lanes: np.ndarray) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)
    for group in range(len(lanes)):
        run_group(velocity, cochlea, group, lanes[group])
    swap_float_mode(mode)


@inlined
def _follow(effect: Any, added: Any, inhibited: Any, membrane: np.float32, leak: np.float32) -> Any:
    """What a signal `added` after the tanh does to the potential, and so to this and the next channel."""
    potential, own, below, own_total, below_total = effect
    potential = potential * membrane + added
    own = own * leak + where_positive(inhibited, potential)
    below = below * leak + where_positive(inhibited, lane_below(potential))
    return potential, own, below, own_total + own, below_total + below


@inlined
def _settle(effect: Any, weight: Any, sums: np.ndarray) -> Any:
    """End a frame: add its weighted totals to `sums` (2, LANES), and clear them."""
    store(sums, 0, load(sums, 0) + weight * effect[3])
    store(sums, 1, load(sums, 1) + weight * effect[4])
    return effect[0], effect[1], effect[2], zeros(sums), zeros(sums)


@kernel
def _sensitivities(velocity: np.ndarray, cochlea: Cochlea, gradient: np.ndarray, sums: np.ndarray) -> None:
    """The derivatives run forward in time beside the signal, so that nothing is kept for each sample."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    sections, _, membrane, leak, scale, hop = cochlea
    for group in range(len(sections)):
        entry, pole = _load_sections(sections[group])
        potential = zero = zeros(sums)
        fifth = (zero, zero)
        states = fifth, fifth, fifth, fifth
        of_output = of_change = of_value = (zero, zero, zero, zero, zero)
        frame, remaining = 0, hop + FILTER_DELAY
        for time in range(len(velocity)):
            x = _clamp(states[3][1])
            numerator, denominator = _fraction(x)
            tanh = x * (numerator / denominator + LINEAR)  # over SCALE, as its slope is
            slope = where_positive(LIMIT**2 - x * x, 1 / SCALE - tanh * tanh * SCALE)
            potential = potential * membrane + tanh
            inhibited = potential - lane_below(potential)
            of_output = _follow(of_output, slope * x, inhibited, membrane, leak)
            of_change = _follow(of_change, slope * fifth[0], inhibited, membrane, leak)
            of_value = _follow(of_value, slope * fifth[1], inhibited, membrane, leak)
            fifth = _advance(pole, fifth, states[3])
            states = _filter(entry, pole, states, velocity[time])
            remaining -= 1
            if remaining == 0:
                weight = load(gradient[group], frame) * scale
                of_output = _settle(of_output, weight, sums[group, 0])
                of_change = _settle(of_change, weight, sums[group, 1])
                of_value = _settle(of_value, weight, sums[group, 2])
                frame, remaining = frame + 1, hop
    swap_float_mode(mode)
