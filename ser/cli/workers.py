"""Processes in which jobs run, so that a crash ends only its own job."""

import os
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from ser.errors import UserError
from ser.support.forks import end_with

# A process that is kept for the next job saves it seconds of imports. It is filed under its surroundings.
_idle: dict[str, ProcessPoolExecutor] = {}


def run_apart[Result](
    work: Callable[[], Result], environments: Sequence[Mapping[str, str]], keep: bool
) -> Result:
    """Run `work` in a process for each of `environments`, at once, and give the first one's result.

    If one fails, the others are killed. With `keep`, a lone process stays for the next call.
    """
    surroundings = repr([sorted(os.environ.items()), Path.cwd(), sys.path, environments])
    pools = [_idle.pop(surroundings)] if surroundings in _idle else list(map(_start, environments))
    while _idle:
        _idle.popitem()[1].shutdown()
    healthy = False
    try:
        futures = [pool.submit(work) for pool in pools]
        done, _ = wait(futures, return_when=FIRST_EXCEPTION)
        errors = [error for future in futures if future in done and (error := future.exception())]
        if crashes := [error for error in errors if isinstance(error, TerminatedWorkerError)]:
            raise _crash(crashes[0])
        healthy = not errors or (len(pools) == 1 and isinstance(errors[0], UserError))
        if errors:
            raise errors[0]
        return futures[0].result()
    finally:
        if healthy and keep and len(pools) == 1:
            _idle[surroundings] = pools.pop()
        for pool in pools:
            pool.shutdown(kill_workers=not healthy)


def _start(environment: Mapping[str, str]) -> ProcessPoolExecutor:
    # submitit answers Slurm's signals in this process. A worker that died of them would count as failed.
    answered = [signal.SIGTERM, signal.SIGUSR2] if "SUBMITIT_EXECUTOR" in os.environ else []
    arguments = (os.getpid(), [signal.SIGINT, *answered])
    return ProcessPoolExecutor(1, initializer=_obey_parent, initargs=arguments, env=dict(environment))


def _obey_parent(parent: int, ignored: Sequence[int]) -> None:
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)
    end_with(parent)


def _crash(error: BaseException) -> UserError:
    code = re.search(r"exit codes of the workers are \{(\w+)", str(error))
    hint = " It may have run out of memory." if code and code[1] == "SIGKILL" else ""
    return UserError(f"Its process died{f' ({code[1]})' if code else ''}.{hint}")
