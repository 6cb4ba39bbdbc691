"""Arrays that start on a cache line, so that no vector straddles two."""

import math
from typing import Any

import numpy as np


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Uninitialised."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    return aligned_copy(np.zeros(shape, np.float32))


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.shape)
    copy[...] = array
    return copy
