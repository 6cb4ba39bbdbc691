"""Independent pieces of work on all cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import torch


def side_by_side[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None = None,
    on_exit: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """`map`, on `workers` threads or as many as torch may use, reading only a few items ahead.

    Each piece runs torch on one thread: small tensors scale better that way, nested calls do not
    oversubscribe, and a result does not depend on the number of cores. `on_exit` is called
    before waiting for the pieces that are still running, so that it can tell them to stop.
    """
    threads = torch.get_num_threads()
    if threads == 1:
        yield from map(work, items)
        return
    workers = workers or threads
    pool = ThreadPoolExecutor(workers, initializer=_use_one_thread)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the workers changed the default for new threads


def even_workers(pieces: int, most: int) -> int:
    """Threads for `pieces` of equal length: one a core, or a few more if no core then idles at the end."""
    cores = min(torch.get_num_threads(), most)
    return next((count for count in range(cores, most + 1) if not 0 < pieces % count < cores), cores)


def _use_one_thread() -> None:
    torch.get_num_threads()  # a thread's first call resets its count to the default
    torch.set_num_threads(1)
