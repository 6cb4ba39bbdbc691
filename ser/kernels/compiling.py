"""How numba compiles the kernels and their pieces."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from numba import njit

# Kernels allocate nothing, so they do without numba's reference counting, which is slow in inner loops.
_compile: Any = partial(njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Any, **options: Any) -> Any:
    """Compiled on first use, and kept under a name that changes with any file that it may draw on."""
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}"
    return _compile(nogil=True, cache=True, **options)(function)


routine = _compile(no_cpython_wrapper=True)  # for kernels alone to call
_REORDERED = {"reassoc", "contract"}  # as `fastmath`, this lets numba vectorise a plain sum
reordered = partial(kernel, fastmath=_REORDERED)
reordered_routine = _compile(no_cpython_wrapper=True, fastmath=_REORDERED)
inlined = _compile(forceinline=True, no_cpython_wrapper=True)
