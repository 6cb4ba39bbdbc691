"""A padded 5 × 5 convolution of one channel, then a max-pool.

Going forward, each lane of a vector is a filter. The gradient visits only the pools' winners, with a tap
in each lane.
"""

from typing import NamedTuple

import numpy as np

from ser.kernels.alignment import aligned
from ser.kernels.compiling import inlined, routine
from ser.kernels.pooling import empty_pool, pool, pool_corners, winner
from ser.kernels.products import add_scaled, copy
from ser.kernels.vectors import LANES, load, store, window, zeros

SIZE, EDGE = 5, 2


class Layer(NamedTuple):
    """Each `of_` array is a gradient."""

    weight: np.ndarray  # (5, 5, filters), a view of the parameter
    of_weight: np.ndarray  # (filters, 5, 5)
    filters: np.ndarray  # the weight again, contiguous
    of_filters: np.ndarray  # (filters, 5, LANES), of which 5 lanes count
    padded: np.ndarray  # (clips, height + 4, width + 4), and a clip more for the last window to run into
    corners: np.ndarray  # (cells,): where each pool starts in a padded clip
    pooled: np.ndarray  # (clips, rows, columns, filters)
    of_pooled: np.ndarray
    winners: np.ndarray


def layer(shape: tuple[int, ...], weight: np.ndarray, of_weight: np.ndarray) -> Layer:
    """For maps of up to `shape` (clips, height, width), and `weight` (filters, 1, 5, 5)."""
    (clips, height, width), count = shape, len(weight)
    pooled, of_pooled, winners = empty_pool(clips, height, width, count)
    return Layer(
        weight=weight[:, 0].transpose(1, 2, 0),
        of_weight=of_weight[:, 0],
        filters=aligned((SIZE, SIZE, count)),
        of_filters=aligned((count, SIZE, LANES)),
        padded=np.zeros((clips + 1, height + 2 * EDGE, width + 2 * EDGE), np.float32),
        corners=pool_corners(height, width, width + 2 * EDGE),
        pooled=pooled,
        of_pooled=of_pooled,
        winners=winners,
    )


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


@routine
def forward(layer: Layer, maps: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `pooled` from the `chosen` clips of `maps` (clips, height, width)."""
    weight, _, filters, _, padded, _, pooled, _, winners = layer
    copy(weight, filters)
    for clip in range(len(chosen)):
        copy(maps[chosen[clip]], padded[clip, EDGE:-EDGE, EDGE:-EDGE])
    for cell in np.ndindex(len(chosen), *pooled.shape[1:3]):
        clip, row, column = cell
        for group in range(0, pooled.shape[3] // LANES, 2):
            _pool_cell(padded[clip, 2 * row :, 2 * column :], filters, group, pooled[cell], winners[cell])


@routine
def backward(layer: Layer, clips: int) -> None:
    """Fill `of_weight` from `of_pooled`."""
    _, of_weight, _, total, padded, starts, _, of_pooled, winners = layer
    cells, stride = (len(winners), len(starts), -1), padded.shape[2]
    won, gradient = winners.reshape(cells), of_pooled.reshape(cells)
    total.fill(0)
    for clip, each in np.ndindex(clips, len(total)):
        plane, sums = padded[clip], total[each]
        a, b, c = window(sums, 0), window(sums, LANES), window(sums, 2 * LANES)
        d, e = window(sums, 3 * LANES), window(sums, 4 * LANES)
        for cell in range(len(starts)):
            at, factor = starts[cell] + winner(won[clip, cell], each, stride), gradient[clip, cell, each]
            a, b = a + window(plane, at) * factor, b + window(plane, at + stride) * factor
            c, d = c + window(plane, at + 2 * stride) * factor, d + window(plane, at + 3 * stride) * factor
            e = e + window(plane, at + 4 * stride) * factor
        for y, taps in enumerate((a, b, c, d, e)):
            store(sums, y, taps)
    copy(total[:, :, :SIZE], of_weight)
