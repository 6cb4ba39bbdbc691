"""Pitch candidates in one pass that stays in the cache, with a frame in each lane of a vector."""

import numpy as np

from ser.kernels.alignment import aligned
from ser.kernels.compiling import inlined, kernel
from ser.kernels.vectors import LANES, load, maximum, minimum, store, zeros

LAGS_AT_ONCE = 8


def pitch_candidates(
    frames: np.ndarray,
    window: np.ndarray,
    taper: np.ndarray,
    penalty: np.ndarray,
    middle: slice,
    clipping: float,
    count: int,
    floor: float,
    no_peak: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`PitchTracker.candidates` for float32 `frames` (frames, size), with the tracker's own tables."""
    shortest = len(taper) - len(penalty) - 1
    periods = np.full((len(frames), count), shortest, np.float32)
    strengths = np.full((len(frames), count), no_peak, np.float32)
    peaks = np.empty((len(frames) + LANES, 1), np.float32)
    work = aligned((len(window) + LAGS_AT_ONCE, LANES)), aligned((len(penalty) + 2 + LAGS_AT_ONCE, LANES))
    work[0].fill(0)
    settings = middle.start, middle.stop, float(clipping), floor
    _run(frames, window, taper, penalty, *settings, *work, periods, strengths, peaks)
    return periods, strengths, peaks[: len(frames)]


@kernel
def _run(
    frames: np.ndarray,
    window: np.ndarray,
    taper: np.ndarray,
    penalty: np.ndarray,
    middle_start: int,
    middle_stop: int,
    clipping: float,
    floor: float,
    samples: np.ndarray,
    correlation: np.ndarray,
    periods: np.ndarray,
    strengths: np.ndarray,
    peaks: np.ndarray,
) -> None:
    size, shortest = len(window), len(taper) - len(penalty) - 1
    for first in range(0, len(frames), LANES):
        lanes = min(LANES, len(frames) - first)
        for lane in range(lanes):
            frame = frames[first + lane]
            for t in range(size):
                samples[t, lane] = frame[t]
        total = zeros(samples)
        for t in range(size):
            total = total + load(samples, t)
        mean, peak, middle_peak = total / size, zeros(samples), zeros(samples)
        for t in range(size):
            magnitude = maximum(load(samples, t) - mean, mean - load(samples, t))
            peak = maximum(peak, magnitude)
            if middle_start <= t < middle_stop:
                middle_peak = maximum(middle_peak, magnitude)
        store(peaks, first // LANES, middle_peak)

        level, power = peak * clipping, zeros(samples)
        for t in range(size):
            centred = load(samples, t) - mean
            windowed = (centred - minimum(maximum(centred, 0 - level), level)) * window[t]
            store(samples, t, windowed)
            power = power + windowed * windowed
        for row in range(0, len(penalty) + 2, LAGS_AT_ONCE):
            _correlate(samples, size, shortest - 1 + row, correlation[row:])
        power = power / taper[0] + floor
        for row in range(len(penalty) + 2):
            store(correlation, row, load(correlation, row) / (power * taper[shortest - 1 + row]))
        for lane in range(lanes):
            _best_peaks(
                correlation[:, lane], penalty, shortest, periods[first + lane], strengths[first + lane]
            )


@inlined
def _correlate(samples: np.ndarray, size: int, lag: int, sums: np.ndarray) -> None:
    """Eight lags from `lag`. The later samples slide through registers, so a step loads only two vectors."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zeros(samples)
    x0, x1, x2, x3 = (
        load(samples, lag),
        load(samples, lag + 1),
        load(samples, lag + 2),
        load(samples, lag + 3),
    )
    x4, x5, x6 = load(samples, lag + 4), load(samples, lag + 5), load(samples, lag + 6)
    for t in range(size - lag):
        now, x7 = load(samples, t), load(samples, t + lag + 7)
        s0, s1, s2, s3 = s0 + now * x0, s1 + now * x1, s2 + now * x2, s3 + now * x3
        s4, s5, s6, s7 = s4 + now * x4, s5 + now * x5, s6 + now * x6, s7 + now * x7
        x0, x1, x2, x3, x4, x5, x6 = x1, x2, x3, x4, x5, x6, x7
    for row, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(sums, row, total)


@inlined
def _best_peaks(
    correlation: np.ndarray, penalty: np.ndarray, shortest: int, periods: np.ndarray, strengths: np.ndarray
) -> None:
    """Insert each peak of one frame's `correlation` into `periods` and `strengths`, the strongest first."""
    for step in range(len(penalty)):
        at = correlation[step + 1]
        rise, fall = at - correlation[step], at - correlation[step + 2]
        if (rise > 0) & (fall >= 0) & (at > 0):
            shift = (rise - fall) / (2 * (rise + fall))
            height = at + shift * (rise - fall) / 4
            strength, period = min(height, 2 - height) - penalty[step], shortest + step + shift
            for rank in range(len(strengths)):
                if strength > strengths[rank]:
                    strength, strengths[rank] = strengths[rank], strength
                    period, periods[rank] = periods[rank], period
