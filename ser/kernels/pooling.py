"""The 2 × 2 max-pool that ends each fused convolution, so that the unpooled maps never leave the registers.

A cell's `winners` are two words with a bit for each filter: whether its first maximum is in the lower row,
and whether in the right column. Only that position has a gradient, which saves three quarters of the work.
"""

from typing import Any

import numpy as np

from ser.kernels.alignment import aligned
from ser.kernels.compiling import inlined
from ser.kernels.vectors import LANES, bits_above, maximum, store

MOST_FILTERS = 64  # the bits of a word


def empty_pool(
    clips: int, height: int, width: int, filters: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for the pooled maps (clips, rows, columns, filters), their gradient, and winners (..., 2)."""
    cells = (clips, height // 2, width // 2)
    return aligned((*cells, filters)), aligned((*cells, filters)), np.empty((*cells, 2), np.int64)


@inlined
def pool(upper: Any, lower: Any, group: int, pooled: np.ndarray, winners: np.ndarray) -> None:
    """Two pairs of vectors, left and right, fill a cell's next group of filters."""
    upper_best, lower_best = maximum(upper[0], upper[1]), maximum(lower[0], lower[1])
    is_lower = bits_above(lower_best, upper_best)
    is_right = is_lower & bits_above(lower[1], lower[0]) | ~is_lower & bits_above(upper[1], upper[0])
    store(pooled, group, maximum(upper_best, lower_best))
    winners[0] = is_lower << group * LANES | (winners[0] if group else 0)
    winners[1] = is_right << group * LANES | (winners[1] if group else 0)


def pool_corners(height: int, width: int, stride: int) -> np.ndarray:
    """(cells,): where each pool starts in a plane whose rows are `stride` apart."""
    return 2 * (stride * np.arange(height // 2)[:, None] + np.arange(width // 2)).ravel()


@inlined
def winner(winners: np.ndarray, each: int, stride: int) -> int:
    """How far from its pool's corner the maximum of the filter `each` lies."""
    return (winners[0] >> each & 1) * stride + (winners[1] >> each & 1)
