"""Products and copies of small arrays, for kernels, which cannot call BLAS or allocate."""

from typing import Any

import numpy as np

from ser.kernels.compiling import inlined, routine
from ser.kernels.vectors import LANES, load, store, zeros

ROWS, COLUMNS = 4, 2 * LANES  # of a block that stays in registers


@inlined
def add_scaled(sums: Any, factor: np.float32, pair: Any) -> Any:
    return sums[0] + pair[0] * factor, sums[1] + pair[1] * factor


@routine
def multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    """Fill `product`, whose shape is a multiple of (ROWS, COLUMNS), with `left @ right`."""
    for column in range(0, product.shape[1] // LANES, 2):
        for row in range(0, len(product), ROWS):
            factors = left[row:]
            a = b = c = d = (zeros(product), zeros(product))
            for inner in range(len(right)):
                pair = load(right[inner], column), load(right[inner], column + 1)
                a, b = add_scaled(a, factors[0, inner], pair), add_scaled(b, factors[1, inner], pair)
                c, d = add_scaled(c, factors[2, inner], pair), add_scaled(d, factors[3, inner], pair)
            for offset, sums in enumerate((a, b, c, d)):
                store(product[row + offset], column, sums[0])
                store(product[row + offset], column + 1, sums[1])


@routine
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Between two layouts of one shape. numba's own assignment takes seconds to compile."""
    for index in np.ndindex(target.shape):
        target[index] = source[index]
