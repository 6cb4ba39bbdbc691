"""What report.html and offline W&B logging add to a Berlin run: python benchmarks/reporting.py

Each run is a fresh process, so that imports and W&B's start and exit are counted. The clock runs only inside
those calls, since the difference of two whole runs would be lost in the noise of training.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from importlib import import_module
from statistics import median
from typing import Any

REPEATS = 3
TARGET_SECONDS = 3.0


def timed_run(overrides: list[str]) -> None:
    """Trains, and prints the seconds of each part as JSON."""
    import ser.cli
    import ser.evaluation.metrics
    import ser.experiment.crossvalidation  # its libraries are loaded with or without a report
    from ser.reports.dashboard import Dashboard

    seconds: dict[str, float] = defaultdict(float)

    def timed(part: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **settings: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments, **settings)
            seconds[part] += time.perf_counter() - start
            return result

        return wrapper

    report = timed("report", import_module)("ser.reports.report")
    report.render = timed("report", report.render)
    for name in ("start", "log_curves", "log_results", "finish"):
        setattr(Dashboard, name, timed(f"W&B {name}", getattr(Dashboard, name)))
    if status := ser.cli.main(["train", *overrides]):
        sys.exit(status)
    timed("W&B exit", import_module("wandb").teardown)()
    print(json.dumps(seconds))


def main() -> None:
    from harness import corpus_files, processor

    corpus_files()
    runs = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            job = ["experiment=berlin_stm_wide", "logger=offline", f"output_dir={folder}", *sys.argv[1:]]
            done = subprocess.run([sys.executable, __file__, "--run", *job], capture_output=True, text=True)
        if done.returncode or "W&B failed" in done.stderr:
            sys.exit(done.stderr)
        runs.append(json.loads(done.stdout.splitlines()[-1]))
    print(f"{processor()}; wall seconds, the median of {REPEATS} runs")
    for part in runs[0]:
        print(f"{part:<16} {median(run[part] for run in runs):5.2f}")
    total = median(sum(run.values()) for run in runs)
    print(f"{'in all':<16} {total:5.2f}   (target: at most {TARGET_SECONDS:g})")


if __name__ == "__main__":
    timed_run(sys.argv[2:]) if sys.argv[1:2] == ["--run"] else main()
