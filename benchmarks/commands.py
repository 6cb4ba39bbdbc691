"""A whole `ser` command, timed by the wall clock on all cores, with its peak memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(command: list[object], **environment: object) -> Cost:
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        variables = os.environ | {name: str(value) for name, value in environment.items()}
        process = subprocess.Popen(
            list(map(str, command)), env=variables, stdout=subprocess.DEVNULL, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(seconds, gigabytes(usage))


def ser(*arguments: object, **environment: object) -> Cost:
    return measure([sys.executable, "-m", "ser", *arguments], **environment)


def cold_run(folder: Path, *overrides: object) -> Cost:
    """Train into `folder`, with an empty feature cache."""
    with tempfile.TemporaryDirectory() as cache:
        return ser("train", *overrides, f"output_dir={folder}", "overwrite=true", SER_CACHE=cache)
