"""The roots of many small polynomials, by Aberth's iteration on several at once."""

import numpy as np
from numba import njit

GROUP = 32  # polynomials solved side by side, so that the innermost loops vectorise
MOST_ROUNDS = 200
TOLERANCE = 1e-6  # of the last step; convergence is cubic, so the error is then that of rounding
TINY = 1e-300


@njit(nogil=True, cache=True, fastmath={"contract"}, error_model="numpy")
def polynomial_roots(polynomials: np.ndarray) -> np.ndarray:
    """Monic float64 (count, order + 1), highest power first -> (count, order)."""
    count, order = len(polynomials), polynomials.shape[1] - 1
    roots = np.empty((count, order), np.complex128)
    # Near where a predictor's poles lie, but not symmetric about the real axis, or they would stay so.
    guesses = 0.9 * np.exp(2j * np.pi * (np.arange(order) + 0.4) / order)
    taps, x, y = np.empty((order + 1, GROUP)), np.empty((order, GROUP)), np.empty((order, GROUP))
    value_x, value_y, slope_x, slope_y = np.empty(GROUP), np.empty(GROUP), np.empty(GROUP), np.empty(GROUP)
    push_x, push_y, moved = np.empty(GROUP), np.empty(GROUP), np.empty(GROUP)
    for first in range(0, count, GROUP):
        for i in range(GROUP):
            for power in range(1, order + 1):
                taps[power, i] = polynomials[min(first + i, count - 1), power]
                x[power - 1, i], y[power - 1, i] = guesses[power - 1].real, guesses[power - 1].imag
        for _ in range(MOST_ROUNDS):
            moved[:] = 0
            for root in range(order):
                value_x[:], value_y[:], slope_x[:], slope_y[:], push_x[:], push_y[:] = 1, 0, 0, 0, 0, 0
                for power in range(1, order + 1):  # Horner's rule, for the polynomial and its slope
                    for i in range(len(moved)):
                        z, value = complex(x[root, i], y[root, i]), complex(value_x[i], value_y[i])
                        slope, value = complex(slope_x[i], slope_y[i]) * z + value, value * z
                        value_x[i], value_y[i] = value.real + taps[power, i], value.imag
                        slope_x[i], slope_y[i] = slope.real, slope.imag
                for other in range(order):  # the other roots repel this one; it adds 0 itself
                    for i in range(len(moved)):
                        dx, dy = x[root, i] - x[other, i], y[root, i] - y[other, i]
                        inverse = 1 / (dx * dx + dy * dy + TINY)
                        push_x[i] += dx * inverse
                        push_y[i] -= dy * inverse
                for i in range(len(moved)):
                    value = complex(value_x[i], value_y[i])
                    under = complex(slope_x[i], slope_y[i]) - value * complex(push_x[i], push_y[i])
                    step, inverse = value * under.conjugate(), 1 / (under.real**2 + under.imag**2 + TINY)
                    x[root, i] -= step.real * inverse
                    y[root, i] -= step.imag * inverse
                    moved[i] += (abs(step.real) + abs(step.imag)) * inverse
            if moved.max() < TOLERANCE:
                break
        for i in range(min(GROUP, count - first)):
            for root in range(order):
                roots[first + i, root] = complex(x[root, i], y[root, i])
    return roots
