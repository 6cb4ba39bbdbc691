"""Child processes that cannot outlive their parent."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache


@cache
def end_with(parent: int) -> None:
    """End this process if its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's number
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """A silent fork does `work` until the block ends, and is then killed. So `work` must be dispensable.

    Nothing is forked where that is unsafe: beside other threads, or outside Linux.
    """
    if sys.platform != "linux" or threading.active_count() > 1:
        yield
        return
    parent = os.getpid()
    if (child := os.fork()) == 0:
        try:
            end_with(parent)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            work()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
