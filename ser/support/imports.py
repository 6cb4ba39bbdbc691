"""Imports that take seconds."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any


def import_torchmetrics() -> None:
    """For `ser`'s own commands. Its BERTScore imports transformers, which takes a second."""
    if {"torchmetrics", "transformers"} & sys.modules.keys():
        return
    absent: Any = SimpleNamespace(AutoModel=None, AutoTokenizer=None)
    sys.modules["transformers"] = absent
    try:
        import_module("torchmetrics")
    except ImportError:  # a release that wants more of it; its next import is the ordinary one
        pass
    finally:
        del sys.modules["transformers"]


@contextmanager
def importing(*modules: str) -> Iterator[Callable[[], None]]:
    """Gives a function that starts a thread, which imports torchmetrics and these until the block ends.

    The block must not import transformers. A fault shows when they are next imported.
    """
    interval = sys.getswitchinterval()

    def start() -> None:
        if any(name not in sys.modules for name in modules):
            sys.setswitchinterval(1e-4)  # or the block's threads wait 5 ms after each call of torch
            pool.submit(import_torchmetrics)
            pool.submit(lambda: list(map(import_module, modules))).add_done_callback(
                lambda _: sys.setswitchinterval(interval)
            )

    with ThreadPoolExecutor(1) as pool:
        yield start


def exporting(package: str, modules: dict[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`, from each module's names. Each is imported on first use."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), attribute
