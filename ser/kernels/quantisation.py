"""Rows of floats to bytes, after a Hadamard rotation of each 64 that spreads their outliers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ser.kernels.compiling import kernel
from ser.kernels.vectors import intrinsic

GROUP = 64
ZERO = 128


@intrinsic
def _rotate(_: Any, source: Any, target: Any, group: Any) -> Any:
    """One group times Sylvester's Hadamard matrix, as one wide vector that stays in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide, lanes = ir.VectorType(ir.FloatType(), GROUP), range(GROUP)
        origin, destination = (
            builder.gep(
                builder.bitcast(context.make_array(kind)(context, builder, array).data, wide.as_pointer()),
                [arguments[2]],
            )
            for kind, array in zip(signature.args[:2], arguments[:2], strict=True)
        )
        value = builder.load(origin, align=4)
        for bit in (1 << power for power in range(GROUP.bit_length() - 1)):
            partners = ir.Constant(ir.VectorType(ir.IntType(32), GROUP), [lane ^ bit for lane in lanes])
            signs = ir.Constant(wide, [-1.0 if lane & bit else 1.0 for lane in lanes])
            signed = builder.fmul(value, signs, flags=["contract"])
            value = builder.fadd(builder.shuffle_vector(value, value, partners), signed, flags=["contract"])
        builder.store(value, destination, align=4)

    return types.void(source, target, types.intp), generate


@kernel
def _quantise(
    rows: np.ndarray, levels: int, rotated: np.ndarray, codes: np.ndarray, steps: np.ndarray
) -> None:
    bits = rotated.view(np.int32)  # without their signs these order as the floats do, and vectorise
    for row in range(len(rows)):
        for group in range(len(rotated) // GROUP):
            _rotate(rows[row], rotated, group)
        peak = np.int32(0x0C000000)  # 1e-31
        for each in range(len(bits)):
            peak = max(peak, np.int32(bits[each] & 0x7FFFFFFF))
        steps[row] = np.int32(peak).view(np.float32) / np.float32(levels)
        gain, own = np.float32(1) / steps[row], codes[row]
        for each in range(len(own)):
            own[each] = np.uint8(np.int32(rotated[each] * gain + np.float32(ZERO + 0.5)))


def quantise(rows: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Contiguous float32 (rows, groups · 64) -> codes within `levels` of `ZERO`, and each row's step."""
    codes, steps = np.empty(rows.shape, np.uint8), np.empty(len(rows), np.float32)
    _quantise(rows, levels, np.empty(rows.shape[1], np.float32), codes, steps)
    return codes, steps
