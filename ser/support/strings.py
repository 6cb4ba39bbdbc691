"""Tables that can hold any file's name."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def python_strings() -> Iterator[None]:
    """Beside pyarrow, pandas stores text as UTF-8, which a file's name need not be. Also a decorator."""
    import pandas as pd

    with pd.option_context("mode.string_storage", "python"):
        yield
