"""A padded 3 × 3 convolution of many channels, then a max-pool.

Winograd's algorithm gives a pool's four outputs in 16 products for each pair of channels, not 36. The
gradients visit only the pools' winners, with an input channel in each lane of a vector.
"""

from typing import Any, NamedTuple

import numpy as np

from ser.kernels.alignment import aligned, aligned_zeros
from ser.kernels.compiling import inlined, routine
from ser.kernels.pooling import empty_pool, pool, pool_corners, winner
from ser.kernels.products import ROWS, copy, multiply
from ser.kernels.vectors import LANES, load, lowest_bit, store, zeros

SIZE = 3
_ALONG_ONE_AXIS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
FILTER_TRANSFORM = np.kron(_ALONG_ONE_AXIS, _ALONG_ONE_AXIS)  # (16, 9)


class Layer(NamedTuple):
    """Each `of_` array is a gradient."""

    weight_by_tap: np.ndarray  # views of the parameter, shaped as `by_tap` and `by_group` below
    weight_by_group: np.ndarray
    of_weight: np.ndarray
    maps: np.ndarray  # (clips, height, width, channels)
    of_maps: np.ndarray
    pooled: np.ndarray  # (clips, rows, columns, filters)
    of_pooled: np.ndarray
    winners: np.ndarray
    plane: np.ndarray  # one group of a clip's channels with their padding, which fits the first-level cache
    of_plane: np.ndarray
    corners: np.ndarray  # (cells,): where each pool starts in the plane
    by_tap: np.ndarray  # (3, 3, channels, filters)
    by_group: np.ndarray  # (groups of channels, filters, 3, 3, LANES)
    of_groups: np.ndarray
    transformed: np.ndarray  # (16, channels, filters)
    tiles: np.ndarray  # (16, cells, channels)
    products: np.ndarray  # (16, cells, filters)


def layer(of_maps: np.ndarray, weight: np.ndarray, of_weight: np.ndarray) -> Layer:
    """It fills `of_maps` (clips, height, width, channels), and has `weight` (filters, channels, 3, 3)."""
    (clips, height, width, channels), count = of_maps.shape, len(weight)
    starts = pool_corners(height, width, width + 2)
    groups, cells = channels // LANES, len(starts) + -len(starts) % ROWS
    pooled, of_pooled, winners = empty_pool(clips, height, width, count)

    def by_group(filters: np.ndarray) -> np.ndarray:
        return filters.reshape(count, groups, LANES, SIZE, SIZE).transpose(1, 0, 3, 4, 2)

    return Layer(
        weight_by_tap=weight.transpose(2, 3, 1, 0),
        weight_by_group=by_group(weight),
        of_weight=by_group(of_weight),
        maps=aligned(of_maps.shape),
        of_maps=of_maps,
        pooled=pooled,
        of_pooled=of_pooled,
        winners=winners,
        plane=aligned_zeros((height + 2, width + 2, LANES)),
        of_plane=aligned((height + 2, width + 2, LANES)),
        corners=starts,
        by_tap=aligned((SIZE, SIZE, channels, count)),
        by_group=aligned((groups, count, SIZE, SIZE, LANES)),
        of_groups=aligned((groups, count, SIZE, SIZE, LANES)),
        transformed=aligned((16, channels, count)),
        tiles=aligned_zeros((16, cells, channels)),
        products=aligned((16, cells, count)),
    )


@inlined
def _fill(plane: np.ndarray, clip: np.ndarray, group: int) -> None:
    for y in range(clip.shape[0]):
        for x in range(clip.shape[1]):
            store(plane[y + 1], x + 1, load(clip[y, x], group))


@inlined
def _spread(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Winograd's transform of four inputs."""
    return a - c, b + c, c - b, b - d


@inlined
def _gather(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Its inverse, from four products to two outputs."""
    return a + b + c, b - c - d


@inlined
def _spread_row(row: np.ndarray, x: int) -> Any:
    return _spread(load(row, x), load(row, x + 1), load(row, x + 2), load(row, x + 3))


@inlined
def _spread_tile(plane: np.ndarray, y: int, x: int, tiles: np.ndarray, cell: int, group: int) -> None:
    a, b = _spread_row(plane[y], x), _spread_row(plane[y + 1], x)
    c, d = _spread_row(plane[y + 2], x), _spread_row(plane[y + 3], x)
    for across in range(4):
        column = _spread(a[across], b[across], c[across], d[across])
        for down in range(4):
            store(tiles[4 * down + across, cell], group, column[down])


@inlined
def _gather_row(products: np.ndarray, first: int, cell: int, group: int) -> Any:
    a, b = load(products[first, cell], group), load(products[first + 1, cell], group)
    return _gather(a, b, load(products[first + 2, cell], group), load(products[first + 3, cell], group))


@inlined
def _gather_tile(products: np.ndarray, cell: int, group: int) -> Any:
    a, b = _gather_row(products, 0, cell, group), _gather_row(products, 4, cell, group)
    c, d = _gather_row(products, 8, cell, group), _gather_row(products, 12, cell, group)
    left, right = _gather(a[0], b[0], c[0], d[0]), _gather(a[1], b[1], c[1], d[1])
    return (left[0], right[0]), (left[1], right[1])


@routine
def forward(layer: Layer, clips: int) -> None:
    """Fill `pooled` from `maps`."""
    maps, plane, tiles, products, filters = (
        layer.maps,
        layer.plane,
        layer.tiles,
        layer.products,
        layer.transformed,
    )
    pooled, winners, (_, rows, columns, count) = layer.pooled, layer.winners, layer.pooled.shape
    copy(layer.weight_by_tap, layer.by_tap)
    multiply(FILTER_TRANSFORM, layer.by_tap.reshape(SIZE**2, -1), filters.reshape(16, -1))
    for clip in range(clips):
        for group in range(maps.shape[3] // LANES):
            _fill(plane, maps[clip], group)
            for row, column in np.ndindex(rows, columns):
                _spread_tile(plane, 2 * row, 2 * column, tiles, row * columns + column, group)
        for position in range(16):
            multiply(tiles[position], filters[position], products[position])
        for row, column, group in np.ndindex(rows, columns, count // LANES):
            upper, lower = _gather_tile(products, row * columns + column, group)
            pool(upper, lower, group, pooled[clip, row, column], winners[clip, row, column])


@inlined
def _add_row(sums: Any, factor: np.float32, array: np.ndarray, at: int) -> Any:
    a, b, c = load(array, at), load(array, at + 1), load(array, at + 2)
    return sums[0] + a * factor, sums[1] + b * factor, sums[2] + c * factor


@inlined
def _add_patch(sums: Any, factor: np.float32, array: np.ndarray, at: int, stride: int) -> Any:
    """Nine `sums` plus `factor` times the 3 × 3 vectors from `at`, whose rows are `stride` apart."""
    return (
        _add_row(sums[0], factor, array, at),
        _add_row(sums[1], factor, array, at + stride),
        _add_row(sums[2], factor, array, at + 2 * stride),
    )


@inlined
def _no_sums(array: np.ndarray) -> Any:
    row = zeros(array), zeros(array), zeros(array)
    return row, row, row


@inlined
def _accumulate(sums: Any, array: np.ndarray, at: int, stride: int) -> None:
    for y in range(SIZE):
        for x in range(SIZE):
            store(array, at + y * stride + x, load(array, at + y * stride + x) + sums[y][x])


@routine
def _weight_gradient(
    maps: np.ndarray,
    corners: np.ndarray,
    winners: np.ndarray,
    gradient: np.ndarray,
    plane: np.ndarray,
    total: np.ndarray,
) -> None:
    stride = plane.shape[1]
    for group, clip in np.ndindex(len(total), len(maps)):
        _fill(plane, maps[clip], group)
        won, arriving = winners[clip], gradient[clip]
        for each in range(gradient.shape[2]):
            sums = _no_sums(plane)
            for cell in range(len(corners)):
                at = corners[cell] + winner(won[cell], each, stride)
                sums = _add_patch(sums, arriving[cell, each], plane, at, stride)
            _accumulate(sums, total[group, each], 0, SIZE)


@routine
def _map_gradient(
    filters: np.ndarray,
    corners: np.ndarray,
    winners: np.ndarray,
    gradient: np.ndarray,
    plane: np.ndarray,
    total: np.ndarray,
) -> None:
    stride, everyone = plane.shape[1], ~(-2 << gradient.shape[2] - 1)
    for group, clip in np.ndindex(len(filters), len(total)):
        for at in range(len(plane) * stride):
            store(plane, at, 0)
        for cell in range(len(corners)):
            won, arriving = winners[clip, cell], gradient[clip, cell]
            for y in range(2):
                for x in range(2):
                    here, sums = everyone & (won[0] ^ y - 1) & (won[1] ^ x - 1), _no_sums(plane)
                    while here:
                        each = lowest_bit(here)
                        sums = _add_patch(
                            sums, arriving[np.uint64(each)], filters[group], each * SIZE**2, SIZE
                        )
                        here &= here - 1
                    _accumulate(sums, plane, corners[cell] + y * stride + x, stride)
        for y in range(total.shape[1]):
            for x in range(total.shape[2]):
                store(total[clip, y, x], group, load(plane[y + 1], x + 1))


@routine
def backward(layer: Layer, clips: int) -> None:
    """Fill `of_weight` and `of_maps` from `of_pooled`."""
    cells = (len(layer.winners), len(layer.corners), -1)
    winners, gradient = layer.winners.reshape(cells), layer.of_pooled.reshape(cells)
    copy(layer.weight_by_group, layer.by_group)
    layer.of_groups.fill(0)
    _weight_gradient(layer.maps[:clips], layer.corners, winners, gradient, layer.plane, layer.of_groups)
    _map_gradient(layer.by_group, layer.corners, winners, gradient, layer.of_plane, layer.of_maps[:clips])
    copy(layer.of_groups, layer.of_weight)
