"""Independent pieces of work in forks of this process, one a core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from ser.errors import UserError
from ser.support.forks import end_with

_work: Callable[[Any], Any]  # in a fork, which inherits it unpickled


def can_fork() -> bool:
    """A fork pays with several cores. It is safe only on Linux, and not beside other folds' threads."""
    is_main = threading.current_thread() is threading.main_thread()
    is_safe = sys.platform == "linux" and is_main and not multiprocessing.current_process().daemon
    return is_safe and torch.get_num_threads() > 1


@contextmanager
def in_forks[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Iterator[Result]]:
    """`map`, in as many processes as torch may use threads. They all start before the block does."""
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(torch.get_num_threads(), context, _adopt, (work, os.getpid()))
    try:
        yield pool.map(_run, items)
    except BrokenExecutor:
        raise UserError("A worker process died. If memory ran out, lower OMP_NUM_THREADS.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    end_with(parent)


def _run(item: Any) -> Any:
    return _work(item)
