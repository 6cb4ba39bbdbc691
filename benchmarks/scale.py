"""Time and memory of whole runs on many clips, with an empty cache: `python benchmarks/scale.py [job ...]`.

`wide` needs 20 GB in the temporary folder.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
from commands import ser
from harness import all_speech, processor
from torch import Tensor

from ser import SAMPLE_RATE
from ser.parts import Feature

CLIPS_A_SPEAKER, LABELS, PIECES = 50, 6, 8
METHODS = {
    "auditory": ["method=auditory"],
    "whisper": ["method=whisper", "method.encoder=openai/whisper-tiny"],
}
WIDE_CLIPS, WIDE_SAMPLES, CLIPS_A_FILE = 200_000, 800, 1_000
WIDE_METHOD = """
branches:
  encoder:
    feature: {_target_: scale.MadeUp}
    stages:
      choose: {_target_: ser.stages.layers.ChooseLayers, count: 7}
      balance: {_target_: ser.stages.balance.Balance}
heads: [discriminant]
"""


class MadeUp(Feature):
    """Noise in the shape of `best`'s features, shifted by the clip's level, which is its label."""

    gives = "map"

    def __init__(self) -> None:
        super().__init__()

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        generator = torch.Generator().manual_seed(hash(tuple(waves[0, :8].tolist())))
        return torch.randn(len(waves), 7, 2560, generator=generator) + waves.std(dim=1)[:, None, None]


def write_speech(root: Path, count: int) -> None:
    """Clips of 2 s, each of eight random pieces of Berlin, so none is a copy. Their labels mean nothing."""
    speech, random, size = all_speech(), np.random.default_rng(0), 2 * SAMPLE_RATE // PIECES
    for number in range(count):
        path = root / f"label{number % LABELS}" / f"speaker{number // CLIPS_A_SPEAKER}_{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        starts = random.integers(len(speech) - size, size=PIECES)
        soundfile.write(path, np.concatenate([speech[start : start + size] for start in starts]), SAMPLE_RATE)


def write_noise(root: Path) -> None:
    random, numbers = np.random.default_rng(0), np.arange(WIDE_CLIPS)
    for file, own in enumerate(numbers.reshape(-1, CLIPS_A_FILE)):
        noise = random.normal(size=(len(own), WIDE_SAMPLES)) * 0.02 * (1 + own[:, None] % LABELS)
        soundfile.write(root / f"{file}.wav", noise.ravel(), SAMPLE_RATE)
    starts = numbers % CLIPS_A_FILE * WIDE_SAMPLES / SAMPLE_RATE
    columns = {"label": numbers % LABELS, "speaker": numbers // CLIPS_A_SPEAKER, "group": numbers}
    times = {"start": starts, "end": starts + WIDE_SAMPLES / SAMPLE_RATE}
    paths = [f"{number // CLIPS_A_FILE}.wav" for number in numbers]
    pd.DataFrame({"path": paths, **columns, **times}).to_csv(
        root / "clips.csv", index=False, float_format="%.2f"
    )
    (root / "method").mkdir()
    (root / "method" / "wide.yaml").write_text(WIDE_METHOD)


def timed(title: str, root: Path, *overrides: object) -> float:
    run = ["protocol=holdout", "augment=[]", f"output_dir={root / 'run'}"]
    cost = ser(
        "train", *overrides, *run, SER_CACHE=root / "cache", PYTHONPATH=Path(__file__).parent.resolve()
    )
    print(f"{title}: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB", flush=True)
    return cost.seconds


def main() -> None:
    print(processor())
    for job in sys.argv[1:] or [*METHODS, "wide"]:
        if job == "wide":
            with tempfile.TemporaryDirectory() as temporary:
                write_noise(root := Path(temporary))
                data = ["data=manifest", f"data.path={root / 'clips.csv'}"]
                timed(
                    f"{WIDE_CLIPS} clips of 17,920 made-up features",
                    root,
                    "--config-dir",
                    root,
                    "method=wide",
                    *data,
                )
            continue
        seconds = []
        for count in (2_000, 20_000):
            with tempfile.TemporaryDirectory() as temporary:
                write_speech(clips := Path(temporary) / "clips", count)
                data = ["data=folder", f"data.root={clips}", "data.speaker_pattern=^([^_]+)_"]
                seconds.append(timed(f"{job}, {count} clips", Path(temporary), *data, *METHODS[job]))
        print(f"Ten times the clips take {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
