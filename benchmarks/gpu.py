"""Every GPU figure, by plain torch and with SER_GPU_KERNELS=1: SER_DATA=/corpora python benchmarks/gpu.py

Training runs on a stand-in of ShEMO's layout and size, cut from Berlin's speech. Its scores mean nothing.
`--rehearse` runs a small version on the CPU, which checks the script.
"""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
import soxr
import torch
from commands import ser
from front_end import constant_q_transforms
from harness import all_speech, processor, real_clips
from torch.utils.benchmark import Timer

from ser import SAMPLE_RATE, cli
from ser.experiment import crossvalidation
from ser.features import Entropies, SpectroTemporalModulation

CLIPS, SECONDS = 512, 2
SHEMO_COUNTS = {"A": 1059, "F": 38, "H": 201, "N": 1028, "S": 449, "W": 225}
SHEMO_SPEAKERS = [f"F{n:02}" for n in range(1, 32)] + [f"M{n:02}" for n in range(1, 57)]
SHEMO_RATE, SHEMO_MEAN_SECONDS = 44_100, 4.1


def seconds_of(work: Callable[[], object]) -> float:
    """The median wall time on one thread. The timer warms up, and waits for the GPU."""
    with torch.no_grad():
        return Timer("work()", globals={"work": work}).blocked_autorange(min_run_time=1).median


def features(waves: torch.Tensor, device: str) -> None:
    audio, on_device = waves.numel() / SAMPLE_RATE, waves.to(device)
    few, front_end = waves[:8], SpectroTemporalModulation()
    on_cpu = seconds_of(lambda: front_end(few)) / (len(few) * SECONDS)
    print(f"  waveform to 97 x 8 on one CPU core: {1000 * on_cpu:.3f} ms per s")
    times = []
    for feature in (SpectroTemporalModulation(), Entropies()):
        expected = feature(few)
        difference = (feature.to(device)(on_device)[: len(few)].cpu() / expected - 1).abs().max()
        times.append(seconds_of(lambda feature=feature: feature(on_device)))
        print(
            f"  {type(feature).__name__}: {1000 * times[-1] / audio:.4f} ms per s, "
            f"{audio / times[-1]:,.0f} times real time, within {difference:.0e} of the CPU"
        )
    for name, transform in constant_q_transforms().items():
        theirs = seconds_of(lambda transform=transform.to(device): transform(on_device))  # noqa: B008
        print(f"  {name}: {theirs / times[0]:.1f} times as long as the front end")


def write_stand_in(root: Path, share: float) -> None:
    speech, random = soxr.resample(all_speech(), SAMPLE_RATE, SHEMO_RATE), np.random.default_rng(0)
    for emotion, count in SHEMO_COUNTS.items():
        for number in range(round(share * count)):
            take, speaker = divmod(number, len(SHEMO_SPEAKERS))
            samples = round(SHEMO_RATE * (0.4 + random.gamma(1.5, (SHEMO_MEAN_SECONDS - 0.4) / 1.5)))
            start = random.integers(len(speech) - samples)
            path = root / f"{SHEMO_SPEAKERS[speaker]}{emotion}{take + 1:02}.wav"
            soundfile.write(path, 0.8 * speech[start : start + samples], SHEMO_RATE)


def training(job: list[str], cache: Path) -> None:
    print(f"  experiment=shemo_stm, empty cache: {ser('train', *job, SER_CACHE=cache).seconds:.1f} s")
    times, cross_validate = [], crossvalidation.cross_validate

    def timed(*arguments: object) -> object:
        times.append(time.perf_counter())
        result = cross_validate(*arguments)
        times.append(time.perf_counter())
        return result

    with (
        patch.object(crossvalidation, "cross_validate", timed),
        patch.dict(os.environ, SER_CACHE=str(cache)),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(log := io.StringIO()),
    ):
        status = cli.main(["train", *job])
    if status:
        sys.exit(log.getvalue())
    print(f"  ten folds and the final model, with their heads: {times[1] - times[0]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse = parser.parse_args().rehearse
    if not (rehearse or torch.cuda.is_available()):
        sys.exit("torch finds no GPU. --rehearse checks this script on the CPU.")
    print(processor(), "alone" if rehearse else f"and {torch.cuda.get_device_name()}")
    waves = torch.from_numpy(real_clips(8 if rehearse else CLIPS, SECONDS))
    with tempfile.TemporaryDirectory() as temporary:
        (root := Path(temporary) / "shemo").mkdir()
        write_stand_in(root, 0.1 if rehearse else 1)
        job = ["experiment=shemo_stm", f"data.root={root}", f"output_dir={temporary}/run", "overwrite=true"]
        job += ["trainer=cpu", "method.epochs=1"] if rehearse else ["trainer=gpu"]
        for kernels in "01":
            os.environ["SER_GPU_KERNELS"] = kernels
            print(f"SER_GPU_KERNELS={kernels}")
            features(waves, "cpu" if rehearse else "cuda")
            training(job, Path(temporary) / f"cache{kernels}")


if __name__ == "__main__":
    main()
