"""Ending a command without taking the libraries' million objects apart, which takes a second."""

import atexit
import gc
import io
import os
from collections.abc import Callable
from contextlib import suppress

WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def run_and_leave(main: Callable[[], int]) -> int:
    """`main`'s status. The process ends with it once threads are joined and other exit handlers have run."""
    statuses: list[int] = []

    @atexit.register
    def leave() -> None:
        for status in statuses:
            for file in (each for each in gc.get_objects() if type(each) in WRITERS):  # a user's, too
                with suppress(OSError, ValueError):
                    file.flush()
            os._exit(status)

    statuses.append(main())
    return statuses[0]
