"""Modulation energies, by a Fourier transform that takes a channel in each lane of a vector.

Even and odd frames are the real and imaginary parts of a transform of half the size. It runs in place and
leaves its bins out of order, which a weighted sum does not mind.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ser.kernels.alignment import aligned
from ser.kernels.cochlea import Cochlea, channel_rows, run_group
from ser.kernels.compiling import inlined, kernel
from ser.kernels.moments import moment
from ser.kernels.vectors import FLUSH_DENORMALS, LANES, load, store, swap_float_mode, zeros

SIN_60 = 3**0.5 / 2
CACHED_POINTS = 2048  # a transform this short stays in the second-level cache for all its passes
RUN = 32  # terms summed apart from the total, which keeps float32 sums accurate on long clips


def energies(velocity: np.ndarray, cochlea: Cochlea, weights: np.ndarray) -> np.ndarray:
    """A clip's `standard_velocity` -> (channels, rates): its spectrogram's power spectra times `weights`.

    `weights` is float32 (size // 2 + 1, rates), for a size of 2^k or 3 * 2^k. One group of channels goes
    all the way before the next begins, so that the spectrogram never leaves the cache.
    """
    points, rates = len(weights) - 1, weights.shape[1]
    work, lanes = (
        aligned((2 * (points + RUN), LANES)),
        np.zeros((len(cochlea.sections), rates, LANES), np.float32),
    )
    _energies(velocity, cochlea, *_plan(points), weights, work[: 2 * points], work[2 * points :], lanes)
    return channel_rows(lanes, cochlea.filters - 1)


@lru_cache(maxsize=32)
def _plan(points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pass's radix, the roots of unity (2 * points, 2), and where each bin (points + 1,) ends up."""
    radices, places, span = [], np.zeros(1, np.int64), points
    while span > 1:
        radix = 3 if span % 3 == 0 else 4 if span.bit_length() % 2 else 2
        span //= radix
        radices.append(radix)
        places = (span * np.arange(radix)[:, None] + places).ravel()
    roots = np.exp(-1j * np.pi / points * np.arange(2 * points)).astype(np.complex64)
    return np.array(radices), roots.view(np.float32).reshape(-1, 2), np.append(places, 0)


@inlined
def _get(work: np.ndarray, point: int) -> Any:
    return load(work, 2 * point), load(work, 2 * point + 1)


@inlined
def _put(work: np.ndarray, point: int, value: Any) -> None:
    store(work, 2 * point, value[0])
    store(work, 2 * point + 1, value[1])


@inlined
def _turn(value: Any, twiddles: np.ndarray, root: int) -> Any:
    cos, sin = twiddles[np.uint64(root), 0], twiddles[np.uint64(root), 1]
    return value[0] * cos - value[1] * sin, value[0] * sin + value[1] * cos


@inlined
def _butterfly(a: Any, b: Any) -> Any:
    """a + b and a - b."""
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def _quarter_butterfly(a: Any, b: Any) -> Any:
    """a - ib and a + ib."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inlined
def _pass(work: np.ndarray, twiddles: np.ndarray, start: int, span: int, radix: int) -> None:
    """Split the transform of `span` points from `start` into `radix` shorter ones."""
    gap, stride = span // radix, len(twiddles) // span
    for offset in range(gap):
        at, root = start + offset, offset * stride
        a, b = _get(work, at), _get(work, at + gap)
        if radix == 4:
            even_sum, even_difference = _butterfly(a, _get(work, at + 2 * gap))
            odd_sum, odd_difference = _butterfly(b, _get(work, at + 3 * gap))
            a, c = _butterfly(even_sum, odd_sum)
            b, d = _quarter_butterfly(even_difference, odd_difference)
            _put(work, at + 2 * gap, _turn(c, twiddles, 2 * root))
            _put(work, at + 3 * gap, _turn(d, twiddles, 3 * root))
        elif radix == 3:
            both, difference = _butterfly(b, _get(work, at + 2 * gap))
            middle = a[0] - both[0] * 0.5, a[1] - both[1] * 0.5
            a = a[0] + both[0], a[1] + both[1]
            b, c = _quarter_butterfly(middle, (difference[0] * SIN_60, difference[1] * SIN_60))
            _put(work, at + 2 * gap, _turn(c, twiddles, 2 * root))
        else:
            a, b = _butterfly(a, b)
        _put(work, at, a)
        _put(work, at + gap, _turn(b, twiddles, root))


@inlined
def _centre(work: np.ndarray, frames: int) -> None:
    """Subtract their mean from the first `frames` of `work`, and clear the rest."""
    zero = zeros(work)
    mean = moment(work[:frames], 0, zero, False, RUN)
    for frame in range(frames):
        store(work, frame, load(work, frame) - mean)
    for frame in range(frames, len(work)):
        store(work, frame, zero)


@inlined
def _transform(work: np.ndarray, radices: np.ndarray, twiddles: np.ndarray) -> None:
    points = block = len(work) // 2
    done = 0
    while block > CACHED_POINTS:
        for start in range(0, points, block):
            _pass(work, twiddles, start, block, radices[done])
        block, done = block // radices[done], done + 1
    for first in range(0, points, block):
        span = block
        for radix in radices[done:]:
            for start in range(first, first + block, span):
                _pass(work, twiddles, start, span, radix)
            span //= radix


@inlined
def _powers(work: np.ndarray, twiddles: np.ndarray, places: np.ndarray, low: int) -> Any:
    """Four times the power in a bin and in its mirror image, from the spectra of even and odd frames."""
    both, difference = _butterfly(_get(work, places[low]), _get(work, places[len(places) - 1 - low]))
    odd = _turn((difference[0], both[1]), twiddles, low)
    bin_, mirror = _quarter_butterfly((both[0], difference[1]), odd)
    return bin_[0] * bin_[0] + bin_[1] * bin_[1], mirror[0] * mirror[0] + mirror[1] * mirror[1]


@inlined
def _add_weighted(
    power: np.ndarray, weights: np.ndarray, first: int, last: int, rate: int, other: int, output: np.ndarray
) -> None:
    """Add the bins `first` to `last` and their mirror images to two rates. Four sums keep the pipes full."""
    a = b = c = d = zeros(power)
    one, two = np.uint64(rate), np.uint64(other)
    for low in range(first, last):
        lower, upper = _get(power, low - first)
        below, above = np.uint64(low), np.uint64(len(weights) - 1 - low)
        a, b = a + lower * weights[below, one], b + upper * weights[above, one]
        c, d = c + lower * weights[below, two], d + upper * weights[above, two]
    totals = load(output, rate) + (a + b), load(output, other) + (c + d)
    store(output, rate, totals[0])
    store(output, other, totals[1])


@kernel
def _energies(
    velocity: np.ndarray,
    cochlea: Cochlea,
    radices: np.ndarray,
    twiddles: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
    power: np.ndarray,
    lanes: np.ndarray,
) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)
    points, frames, zero = len(work) // 2, len(velocity) // cochlea.hop, zeros(work)
    for group in range(len(lanes)):
        output = lanes[group]
        run_group(velocity, cochlea, group, work)
        _centre(work, frames)
        _transform(work, radices, twiddles)
        for first in range(0, points // 2 + 1, RUN):
            last = min(first + RUN, points // 2 + 1)
            for low in range(first, last):
                lower, upper = _powers(work, twiddles, places, low)
                _put(power, low - first, (lower, upper if 2 * low < points else zero))
            for rate in range(0, len(output), 2):
                _add_weighted(power, weights, first, last, rate, min(rate + 1, len(output) - 1), output)
        for rate in range(len(output)):
            store(output, rate, load(output, rate) / (4 * frames))
    swap_float_mode(mode)
