"""Training on 3,000 and on 30,000 short clips: `python benchmarks/scale.py [overrides]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from commands import cold_run
from harness import all_speech, processor

from ser import SAMPLE_RATE

CLIPS_A_SPEAKER, LABELS = 50, 6


def write_clips(root: Path, count: int) -> None:
    """One-second cuts of Berlin's speech. Their labels mean nothing."""
    speech = all_speech()
    for number, start in enumerate(np.linspace(0, len(speech) - SAMPLE_RATE, count, dtype=int)):
        path = root / f"label{number % LABELS}" / f"speaker{number // CLIPS_A_SPEAKER}_{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, speech[start : start + SAMPLE_RATE], SAMPLE_RATE)


def main() -> None:
    print(processor(), *sys.argv[1:])
    seconds = []
    for count in (3_000, 30_000):
        with tempfile.TemporaryDirectory() as temporary:
            write_clips(root := Path(temporary) / "clips", count)
            data = ["data=folder", f"data.root={root}", "data.speaker_pattern=^([^_]+)_"]
            cost = cold_run(Path(temporary) / "run", *data, *sys.argv[1:])
        print(f"{count} clips: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB")
        seconds.append(cost.seconds)
    print(f"Ten times the clips take {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
