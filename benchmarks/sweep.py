"""The wall time of one sweep on one worker and on two, each from an empty cache. Use a quiet machine."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import processor
from tables import ROOT, markdown

SWEEP = "data=berlin method=stm,stm_wide seed=0,1"
LAUNCHERS = {"one worker": ["launcher=serial"], "two workers": ["launcher=local", "launcher.workers=2"]}


def run(overrides: list[str]) -> tuple[float, dict[str, bytes]]:
    """The seconds that the sweep took, and each run's predictions."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, ROOT / "train.py", "-m", *overrides, f"output_dir={folder}/runs"]
        start = time.perf_counter()
        done = subprocess.run(command, env=os.environ | {"SER_CACHE": f"{folder}/cache"}, capture_output=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr.decode())
        files = Path(folder).glob("runs/*/predictions.csv")
        return seconds, {file.parent.name: file.read_bytes().replace(folder.encode(), b"") for file in files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", default=SWEEP, help=f"default: {SWEEP}")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if "OMP_NUM_THREADS" in os.environ:
        print("OMP_NUM_THREADS is set, so one worker may not be using every core.", file=sys.stderr)
    run(["method.epochs=1", "data.takes=1", "logger=none"])  # compiles the kernels
    times: dict[str, list[float]] = {name: [] for name in LAUNCHERS}
    results = []
    for _ in range(arguments.repeats):
        for name, launcher in LAUNCHERS.items():  # in turn, so that a drift in speed touches both
            seconds, predictions = run([*launcher, *shlex.split(arguments.sweep)])
            times[name].append(seconds)
            results.append(predictions)
    print(f"{arguments.sweep}: {len(results[0])} jobs, {os.cpu_count()} cores of {processor()}\n")
    rows = [[name, *(f"{of(t):.1f}" for of in (statistics.median, min, max))] for name, t in times.items()]
    print(markdown(["", "median, s", "least", "most"], rows))
    if any(each != results[0] for each in results):
        sys.exit("The launchers' predictions differ.")


if __name__ == "__main__":
    main()
