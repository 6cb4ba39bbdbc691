"""A padded 5 × 5 convolution of one channel, then a max-pool. Each lane of a vector is a filter."""

from typing import Any, NamedTuple

import numpy as np

from ser.kernels.alignment import aligned
from ser.kernels.compiling import inlined, routine
from ser.kernels.pooling import empty_pool, pool
from ser.kernels.products import add_scaled, copy
from ser.kernels.vectors import LANES, choose, load, store, zeros

SIZE, EDGE = 5, 2


class Layer(NamedTuple):
    """Each `of_` array is a gradient."""

    weight: np.ndarray  # (5, 5, filters), a view of the parameter
    of_weight: np.ndarray
    filters: np.ndarray  # both again, contiguous
    of_filters: np.ndarray
    padded: np.ndarray  # (clips, height + 4, width + 4)
    pooled: np.ndarray  # (clips, rows, columns, filters)
    of_pooled: np.ndarray
    winners: np.ndarray


def layer(shape: tuple[int, ...], weight: np.ndarray, of_weight: np.ndarray) -> Layer:
    """For maps of up to `shape` (clips, height, width), and `weight` (filters, 1, 5, 5)."""
    (clips, height, width), count = shape, len(weight)
    pooled, of_pooled, winners = empty_pool(clips, height, width, count)
    return Layer(
        weight=weight[:, 0].transpose(1, 2, 0),
        of_weight=of_weight[:, 0].transpose(1, 2, 0),
        filters=aligned((SIZE, SIZE, count)),
        of_filters=aligned((SIZE, SIZE, count)),
        padded=np.zeros((clips, height + 2 * EDGE, width + 2 * EDGE), np.float32),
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
    weight, _, filters, _, padded, pooled, _, winners = layer
    copy(weight, filters)
    for clip in range(len(chosen)):
        copy(maps[chosen[clip]], padded[clip, EDGE:-EDGE, EDGE:-EDGE])
    for cell in np.ndindex(len(chosen), *pooled.shape[1:3]):
        clip, row, column = cell
        for group in range(0, pooled.shape[3] // LANES, 2):
            _pool_cell(padded[clip, 2 * row :, 2 * column :], filters, group, pooled[cell], winners[cell])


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


@routine
def backward(layer: Layer, clips: int) -> None:
    """Fill `of_weight` from `of_pooled`."""
    _, of_weight, _, total, maps, _, gradient, winners = layer
    _, rows, columns, count = gradient.shape
    total.fill(0)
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
    copy(total, of_weight)
