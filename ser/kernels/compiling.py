"""How numba compiles the kernels and their pieces."""

import hashlib
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba import config, njit
from numba.core import event

from ser.support.files import cache_folder

# Kernels allocate nothing, so they do without numba's reference counting, which is slow in inner loops.
_compile: Any = partial(njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
# numba's cache takes no lock, so unlike nodes that compile at once on a shared disk could swap their code.
_PROCESSOR = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
_SOURCES.update(repr([_PROCESSOR, vars(config)["CPU_NAME"], vars(config)["CPU_FEATURES"]]).encode())


def kernel(function: Any, **options: Any) -> Any:
    """Compiled on first use, and kept under a name that changes with the processor and any kernel's file."""
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}"
    return _kept(_compile(nogil=True, **options)(function))


def _kept(compiled: Any) -> Any:
    """Its machine code goes to numba's own folders or, if none of them can be written, to our cache."""
    for folder in (vars(config)["CACHE_DIR"], str(cache_folder() / "numba")):
        vars(config)["CACHE_DIR"] = folder
        try:
            compiled.enable_caching()
        except RuntimeError:
            continue
        return compiled
    _say_uncached()
    return compiled


@cache
def _say_uncached() -> None:
    print(
        "Compiling takes a while. To do it once, set SER_CACHE to a writable folder.",
        file=sys.stderr,
    )


class _Announcement(event.Listener):
    """numba reports only what it really compiles, not what it loads."""

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("ser."):
            _say_compiling()

    def on_end(self, ended: event.Event) -> None:
        pass


@cache
def _say_compiling() -> None:
    print("Compiling for this processor. It takes about 20 s, on first use only.", file=sys.stderr)


event.register("numba:compile", _Announcement())
routine = _compile(no_cpython_wrapper=True)  # for kernels alone to call
_REORDERED = {"reassoc", "contract"}  # as `fastmath`, this lets numba vectorise a plain sum
reordered = partial(kernel, fastmath=_REORDERED)
reordered_routine = _compile(no_cpython_wrapper=True, fastmath=_REORDERED)
inlined = _compile(forceinline=True, no_cpython_wrapper=True)
