"""Pieces of work that take turns on one thread, and have their requests served together."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from greenlet import getcurrent, greenlet

Ask = Callable[[Any], None]


def in_lockstep[Item, Result](
    work: Callable[[Item, Ask], Result], items: Sequence[Item], serve: Callable[[list[Any]], None]
) -> Iterator[tuple[Item, Result]]:
    """Each item with `work(item, ask)`, as it ends. `ask(request)` returns once `serve` has had the request.

    `serve` is called when all unfinished work is waiting, with all of its requests.
    """
    home = getcurrent()

    def switch(to: greenlet, *values: Any) -> Any:
        with torch.set_grad_enabled(torch.is_grad_enabled()):  # torch keeps one mode a thread
            return to.switch(*values)

    def ask(request: Any) -> None:
        switch(home, request)

    waiting = [(item, greenlet(partial(work, item, ask))) for item in items]
    try:
        while waiting:
            requests = []
            for item, coroutine in waiting:
                outcome = switch(coroutine)
                if coroutine.dead:
                    yield item, outcome
                else:
                    requests.append(outcome)
            if waiting := [(item, coroutine) for item, coroutine in waiting if not coroutine.dead]:
                serve(requests)
    finally:
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            for _, coroutine in waiting:
                coroutine.throw()
