"""Batch normalisation and the rectifier after it, on (..., channels) with a channel in each lane."""

import numpy as np

from ser.kernels.vectors import LANES, aligned, kernel, load, maximum, store, where_positive, zeros

RUN = 128  # cells summed apart from the total, which keeps float32 sums accurate


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and variance."""
    cells = values.reshape(-1, values.shape[-1])
    origin, mean, variance = np.zeros((3, cells.shape[1]), np.float32)
    _add_moment(cells, origin, False, mean)
    mean /= len(cells)
    _add_moment(cells, mean, True, variance)
    return mean, variance / len(cells)


class Normalisation:
    """Finds `output`, and keeps what its gradients need."""

    def __init__(
        self, values: np.ndarray, mean: np.ndarray, variance: np.ndarray, gain: np.ndarray, bias: np.ndarray
    ) -> None:
        self.cells, self.mean, self.variance = values.reshape(-1, len(mean)), mean, variance
        self.scale, self.rectified = gain / np.sqrt(variance), aligned(self.cells.shape)
        _rectify(self.cells, mean, self.scale, bias, self.rectified)
        self.output = self.rectified.reshape(values.shape)

    def gradients(self, of_output: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of the values, the gain and the bias, given that the moments were the values' own."""
        arriving, of_cells = of_output.reshape(self.cells.shape), aligned(self.cells.shape)
        sums = np.zeros((2, len(self.mean)), np.float32)
        _add_sums(self.cells, self.mean, self.rectified, arriving, sums)
        trend = sums / len(self.cells)
        trend[1] /= self.variance
        _value_gradient(self.cells, self.mean, self.scale, self.rectified, arriving, trend, of_cells)
        return of_cells.reshape(of_output.shape), sums[1] / np.sqrt(self.variance), sums[0]


@kernel
def _add_moment(values: np.ndarray, centre: np.ndarray, squared: bool, total: np.ndarray) -> None:
    """Add the sums of `values - centre`, or of their squares, to `total` (channels,)."""
    for first in range(0, len(values), RUN):
        for group in range(len(total) // LANES):
            run, middle = zeros(values), load(centre, group)
            for cell in range(first, min(first + RUN, len(values))):
                offset = load(values[cell], group) - middle
                run = run + (offset * offset if squared else offset)
            store(total, group, load(total, group) + run)


@kernel
def _rectify(
    values: np.ndarray, mean: np.ndarray, scale: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    for cell in range(len(values)):
        for group in range(len(mean) // LANES):
            level = (load(values[cell], group) - load(mean, group)) * load(scale, group) + load(bias, group)
            store(out[cell], group, maximum(zeros(out), level))  # in this order, NaN stays NaN


@kernel
def _add_sums(
    values: np.ndarray, mean: np.ndarray, out: np.ndarray, gradient: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums` (2, channels) the `gradient` that passes the rectifier, and that times the offsets."""
    for first in range(0, len(values), RUN):
        for group in range(len(mean) // LANES):
            plain = weighted = zeros(values)
            for cell in range(first, min(first + RUN, len(values))):
                passed = where_positive(load(out[cell], group), load(gradient[cell], group))
                plain = plain + passed
                weighted = weighted + passed * (load(values[cell], group) - load(mean, group))
            store(sums[0], group, load(sums[0], group) + plain)
            store(sums[1], group, load(sums[1], group) + weighted)


@kernel
def _value_gradient(
    values: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
    gradient: np.ndarray,
    trend: np.ndarray,
    result: np.ndarray,
) -> None:
    """The passing gradient less its `trend` (2, channels): the level and slope that normalising removes."""
    for cell in range(len(values)):
        for group in range(len(mean) // LANES):
            passed = where_positive(load(out[cell], group), load(gradient[cell], group))
            offset = load(values[cell], group) - load(mean, group)
            removed = load(trend[0], group) + load(trend[1], group) * offset
            store(result[cell], group, (passed - removed) * load(scale, group))
