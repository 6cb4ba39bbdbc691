"""Waveform to 97 x 8 on one core, beside naplib's auditory spectrogram and nnAudio's constant-Q transforms.

SER_DATA=/corpora python benchmarks/front_end.py [clips [seconds]]
"""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from functools import partial

import torch
from commands import gigabytes
from harness import (
    OLDER_PYTHON,
    cpu_seconds,
    peer_cpu_seconds,
    peer_python,
    processor,
    real_clips,
    use_one_core,
)
from nnAudio.features import CQT1992v2, CQT2010v2

from ser import SAMPLE_RATE
from ser.features import SpectroTemporalModulation
from ser.features.cochlea import HOP

SAME_RESOLUTION = {"sr": SAMPLE_RATE, "hop_length": HOP, "fmin": 100, "n_bins": 97, "bins_per_octave": 24}
ROUNDS = 5  # each times everyone in turn, so that a busy spell on the machine favours no one


def constant_q_transforms(trainable: bool = False) -> dict[str, torch.nn.Module]:
    return {
        f"nnAudio {make.__name__}": make(**SAME_RESOLUTION, verbose=False, trainable=trainable)
        for make in (CQT2010v2, CQT1992v2)
    }


def front_ends(trainable: bool) -> dict[str, torch.nn.Module]:
    return {"ser": SpectroTemporalModulation(trainable=trainable), **constant_q_transforms(trainable)}


def forward(module: torch.nn.Module, waves: torch.Tensor) -> float:
    """CPU seconds, as one batch or clip by clip, whichever is faster."""
    with torch.no_grad():
        ways = (lambda: module(waves), lambda: list(map(module, waves.split(1))))
        return min(map(cpu_seconds, ways))


def forward_and_backward(module: torch.nn.Module, waves: torch.Tensor) -> float:
    return cpu_seconds(lambda: module(waves).sum().backward(), repeats=1)


def training_memory(name: str, waves: torch.Tensor) -> float:
    """Megabytes that a training step adds to the peak of a process in which a short clip has run."""
    module, peaks = front_ends(trainable=True)[name], []
    for batch in (waves[:1, : SAMPLE_RATE // 2], waves):
        module(batch).sum().backward()
        peaks.append(gigabytes(resource.getrusage(resource.RUSAGE_SELF)))
    return 1000 * (peaks[1] - peaks[0])


def report(title: str, timers: dict[str, Callable[[], float]], audio_seconds: float) -> None:
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    least = {name: min(each[name] for each in rounds) for name in timers}
    print(f"\n{title:<34}{'ms per s':>10}{'ratio':>9}")
    for name, seconds in least.items():
        print(f"  {name:<32}{1000 * seconds / audio_seconds:10.2f}{seconds / least['ser']:8.1f}x")


def main(count: int = 8, seconds: int = 2) -> None:
    use_one_core()
    clips = real_clips(count, seconds)
    waves = torch.from_numpy(clips)
    print(f"{processor()}, one core, {count} Berlin clips of {seconds} s. A ratio is a time over ser's.")

    timers = {name: partial(forward, module, waves) for name, module in front_ends(trainable=False).items()}
    timers["naplib (128 channels)"] = partial(
        peer_cpu_seconds,
        peer_python("naplib", ["naplib==2.6.0", "numpy<2"], OLDER_PYTHON),
        "from naplib.features import auditory_spectrogram",
        f"for clip in clips: auditory_spectrogram(clip, {SAMPLE_RATE}, frame_len=1, tc=4)",
        clips.astype(float),
        repeats=5,
    )
    report("Features", timers, count * seconds)

    trainable = front_ends(trainable=True)
    timers = {name: partial(forward_and_backward, module, waves) for name, module in trainable.items()}
    report("Trainable, forward and backward", timers, count * seconds)
    for name in trainable:
        # From a small server: a process inherits the peak of the one that starts it.
        with multiprocessing.get_context("forkserver").Pool(1) as fresh:
            print(f"  {name:<32}{fresh.apply(training_memory, (name, waves)):10.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
