"""The ready models from files to labels: `python benchmarks/ready_speed.py` writes the table."""

import time

import commands
import soundfile
from harness import corpus_files, processor
from tables import fill, markdown

import ser
from ser.inference.ready import READY

EVERY = 9  # of Berlin's files


def row(name: str) -> list[str]:
    model, files = ser.load(name), corpus_files()[::EVERY]
    model.predict(files[0])
    start = time.perf_counter()
    model.predict(files)
    speed = sum(soundfile.info(file).duration for file in files) / (time.perf_counter() - start)
    cost = commands.ser("predict", name, files[0])
    return [f"`{name}`", f"{speed:.1f}", f"{cost.seconds:.1f} s"]


if __name__ == "__main__":
    print(processor())
    header = ["model", "times real time, once loaded", "`ser predict` on one file"]
    fill("ready.md", "speed", markdown(header, list(map(row, READY))))
