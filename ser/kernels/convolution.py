"""A one-channel 5 × 5 convolution and its 2 × 2 max-pool in one pass, with the gradient of its filters.

The unpooled maps, which are most of the CNN's memory traffic, never leave the registers.
"""

from typing import Any

import numpy as np

from ser.kernels.vectors import LANES, inlined, kernel, load, maximum, minimum, store, zeros

SIZE = 5


@inlined
def _is_less(left: Any, right: Any) -> Any:
    """1 in the lanes where `left` is less than `right`, else 0."""
    return minimum(maximum((right - left) * 1e30, 0), 1)


@kernel
def convolve_and_pool(maps: np.ndarray, filters: np.ndarray, pooled: np.ndarray, winners: np.ndarray) -> None:
    """Padded `maps` (clips, height, width) and `filters` (5, 5, count) fill `pooled` and `winners`.

    Those are (clips, rows, columns, count). A winner is the pool's first maximum, from 0 to 3.
    """
    clips, rows, columns, count = pooled.shape
    groups, cell = count // LANES, 0
    for clip in range(clips):
        for row in range(rows):
            for column in range(columns):
                patch = maps[clip, 2 * row :, 2 * column :]
                for group in range(groups):
                    first = second = third = fourth = zeros(pooled)
                    for y in range(SIZE):
                        for x in range(SIZE):
                            taps = load(filters, (y * SIZE + x) * groups + group)
                            first = first + taps * patch[y, x]
                            second = second + taps * patch[y, x + 1]
                            third = third + taps * patch[y + 1, x]
                            fourth = fourth + taps * patch[y + 1, x + 1]
                    upper, lower = maximum(first, second), maximum(third, fourth)
                    in_upper, in_lower = _is_less(first, second), 2 + _is_less(third, fourth)
                    store(pooled, cell, maximum(upper, lower))
                    store(winners, cell, in_upper + _is_less(upper, lower) * (in_lower - in_upper))
                    cell += 1


@kernel
def add_filter_gradient(
    maps: np.ndarray, gradient: np.ndarray, winners: np.ndarray, total: np.ndarray
) -> None:
    """Add to `total` (5, 5, count) what the `gradient` of the pooled values gives the filters."""
    clips, rows, columns, count = gradient.shape
    groups, cell = count // LANES, 0
    for clip in range(clips):
        for row in range(rows):
            for column in range(columns):
                patch = maps[clip, 2 * row :, 2 * column :]
                for group in range(groups):
                    winner, arriving = load(winners, cell), load(gradient, cell)
                    first = arriving * _is_less(winner, 1)
                    second = arriving * _is_less(winner, 2) - first
                    fourth = arriving * _is_less(2, winner)
                    third = arriving - first - second - fourth
                    for y in range(SIZE):
                        for x in range(SIZE):
                            place = (y * SIZE + x) * groups + group
                            taps = load(total, place) + first * patch[y, x] + second * patch[y, x + 1]
                            store(total, place, taps + third * patch[y + 1, x] + fourth * patch[y + 1, x + 1])
                    cell += 1
