"""A padded 5 × 5 convolution of one channel, then a max-pool. Each lane of a vector is a filter."""

from typing import Any

import numpy as np

from ser.kernels.pooling import empty_pool, pool
from ser.kernels.products import add_scaled
from ser.kernels.vectors import LANES, aligned, choose, inlined, kernel, load, store, zeros

SIZE = 5


class FirstConvolution:
    """For maps of up to `shape` (clips, height, width). Each `forward` reads `weight` (filters, 5, 5, 1)."""

    def __init__(self, shape: tuple[int, ...], weight: np.ndarray) -> None:
        (clips, height, width), count, edge = shape, len(weight), SIZE // 2
        self.weight, self.filters = weight[..., 0].transpose(1, 2, 0), aligned((SIZE, SIZE, count))
        self.padded = np.zeros((clips, height + 2 * edge, width + 2 * edge), np.float32)
        self.inside = self.padded[:, edge:-edge, edge:-edge]
        self.pooled, self.winners = empty_pool(clips, height, width, count)
        self.total = aligned((SIZE, SIZE, count))

    def forward(self, maps: np.ndarray) -> np.ndarray:
        """(clips, height, width) -> (clips, rows, columns, filters)."""
        self.inside[: len(maps)], self.filters[:] = maps, self.weight
        pooled = self.pooled[: len(maps)]
        _convolve(self.padded, self.filters, pooled, self.winners)
        return pooled

    def backward(self, gradient: np.ndarray, of_weight: np.ndarray) -> None:
        """Fill `of_weight`, given the `gradient` of the last result."""
        self.total[:] = 0
        _add_gradient(self.padded, self.winners, gradient, self.total)
        of_weight[..., 0] = self.total.transpose(2, 0, 1)


@inlined
def _pool_cell(
    patch: np.ndarray, filters: np.ndarray, group: int, pooled: np.ndarray, won: np.ndarray
) -> None:
    """Two groups of filters at once: eight sums keep the pipes full."""
    a = b = c = d = (zeros(filters), zeros(filters))
    for y in range(SIZE):
        for x in range(SIZE):
            taps = load(filters[y, x], group), load(filters[y, x], group + 1)
            a, b = add_scaled(a, patch[y, x], taps), add_scaled(b, patch[y, x + 1], taps)
            c, d = add_scaled(c, patch[y + 1, x], taps), add_scaled(d, patch[y + 1, x + 1], taps)
    pool((a[0], b[0]), (c[0], d[0]), group, pooled, won)
    pool((a[1], b[1]), (c[1], d[1]), group + 1, pooled, won)


@kernel
def _convolve(maps: np.ndarray, filters: np.ndarray, pooled: np.ndarray, winners: np.ndarray) -> None:
    for cell in np.ndindex(pooled.shape[:3]):
        clip, row, column = cell
        for group in range(0, pooled.shape[3] // LANES, 2):
            _pool_cell(maps[clip, 2 * row :, 2 * column :], filters, group, pooled[cell], winners[cell])


@inlined
def _winning_row(patch: np.ndarray, is_lower: int, is_right: int) -> Any:
    """For each filter, the five inputs that a row of its taps met where it won."""
    a = choose(is_lower, patch[1, 0], patch[0, 0])
    b = choose(is_lower, patch[1, 1], patch[0, 1])
    c = choose(is_lower, patch[1, 2], patch[0, 2])
    d = choose(is_lower, patch[1, 3], patch[0, 3])
    e = choose(is_lower, patch[1, 4], patch[0, 4])
    f = choose(is_lower, patch[1, 5], patch[0, 5])
    return (
        choose(is_right, b, a),
        choose(is_right, c, b),
        choose(is_right, d, c),
        choose(is_right, e, d),
        choose(is_right, f, e),
    )


@kernel
def _add_gradient(maps: np.ndarray, winners: np.ndarray, gradient: np.ndarray, total: np.ndarray) -> None:
    clips, rows, columns, count = gradient.shape
    for clip, group, y in np.ndindex(clips, count // LANES, SIZE):
        a = b = c = d = e = zeros(total)
        for row in range(rows):
            for column in range(columns):
                won, arriving = winners[clip, row, column], load(gradient[clip, row, column], group)
                patch = maps[clip, 2 * row + y :, 2 * column :]
                met = _winning_row(patch, won[0] >> group * LANES, won[1] >> group * LANES)
                a, b, c = a + arriving * met[0], b + arriving * met[1], c + arriving * met[2]
                d, e = d + arriving * met[3], e + arriving * met[4]
        for x, taps in enumerate((a, b, c, d, e)):
            store(total[y, x], group, load(total[y, x], group) + taps)
