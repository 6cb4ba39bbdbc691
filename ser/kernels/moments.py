"""Means over many rows, with a channel in each lane of a vector."""

from typing import Any

import numpy as np

from ser.kernels.compiling import inlined
from ser.kernels.vectors import load, zeros


@inlined
def moment(rows: np.ndarray, group: int, centre: Any, squared: bool, run: int) -> Any:
    """The mean of one group of lanes less `centre`, or of its square.

    Each `run` of rows is summed apart from the total, which keeps float32 accurate.
    """
    total = zeros(rows)
    for first in range(0, len(rows), run):
        part = zeros(rows)
        for row in range(first, min(first + run, len(rows))):
            offset = load(rows[row], group) - centre
            part = part + (offset * offset if squared else offset)
        total = total + part
    return total / len(rows)
