"""A radix sort, several times as fast as numpy's `argsort` on a waveform."""

import numpy as np

from ser.kernels.compiling import kernel

DIGIT = 11  # bits in a pass, so that three cover a float32


def ascending_order(values: np.ndarray) -> np.ndarray:
    """The uint32 indices that sort finite `values` (samples,)."""
    if values.dtype != np.float32:
        return values.argsort().astype(np.uint32)
    # With the sign flipped, and every bit of a negative number, floats compare as unsigned integers.
    bits = values.view(np.int32)
    keys = (bits ^ (bits >> 31 | -(2**31))).view(np.uint32)
    order = np.arange(len(values), dtype=np.uint32)
    spare = np.empty_like(order)
    for shift in range(0, 32, DIGIT):
        _sort_by_digit(keys, shift, order, spare, np.zeros(2**DIGIT + 1, np.uint32))
        order, spare = spare, order
    return order


@kernel
def _sort_by_digit(
    keys: np.ndarray, shift: int, order: np.ndarray, output: np.ndarray, starts: np.ndarray
) -> None:
    mask = (1 << DIGIT) - 1
    for key in keys:
        starts[(key >> shift & mask) + 1] += 1
    for digit in range(mask):
        starts[digit + 1] += starts[digit]
    for index in order:
        digit = keys[index] >> shift & mask
        output[starts[digit]] = index
        starts[digit] += 1
