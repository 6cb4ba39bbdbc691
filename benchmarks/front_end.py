"""Waveform to 97 x 8 on one core, beside naplib's auditory spectrogram and nnAudio's constant-Q transforms.

SER_DATA=/corpora python benchmarks/front_end.py
"""

import torch
from harness import cpu_seconds, peer_cpu_seconds, peer_python, processor, real_clips, use_one_core
from nnAudio.features import CQT1992v2, CQT2010v2

from ser import SAMPLE_RATE
from ser.features import SpectroTemporalModulation
from ser.features.cochlea import HOP

CLIPS, SECONDS = 8, 2
SAME_RESOLUTION = {"sr": SAMPLE_RATE, "hop_length": HOP, "fmin": 100, "n_bins": 97, "bins_per_octave": 24}


def forward(module: torch.nn.Module, waves: torch.Tensor) -> float:
    """CPU seconds, as one batch or clip by clip, whichever is faster."""
    with torch.no_grad():
        ways = (lambda: module(waves), lambda: list(map(module, waves.split(1))))
        return min(cpu_seconds(way, repeats=10) for way in ways)


def forward_and_backward(module: torch.nn.Module, waves: torch.Tensor) -> float:
    return cpu_seconds(lambda: module(waves).sum().backward(), repeats=2)


def report(title: str, ours: float, peers: dict[str, float]) -> None:
    print(f"\n{title:<34}{'ms per s':>10}{'ratio':>9}")
    for name, seconds in {"ser": ours, **peers}.items():
        print(f"  {name:<32}{1000 * seconds / (CLIPS * SECONDS):10.2f}{seconds / ours:8.1f}x")


def main() -> None:
    use_one_core()
    clips = real_clips(CLIPS, SECONDS)
    waves = torch.from_numpy(clips)
    naplib = peer_python("naplib", ["naplib==2.6.0", "numpy<2"])
    print(f"{processor()}, one core, {CLIPS} Berlin clips of {SECONDS} s. A ratio is a time over ser's.")

    transforms = {f"nnAudio {transform.__name__}": transform for transform in (CQT2010v2, CQT1992v2)}
    peers = {
        name: forward(make(**SAME_RESOLUTION, verbose=False), waves) for name, make in transforms.items()
    }
    peers["naplib (128 channels)"] = peer_cpu_seconds(
        naplib,
        "from naplib.features import auditory_spectrogram",
        f"for clip in clips: auditory_spectrogram(clip, {SAMPLE_RATE}, frame_len=1, tc=4)",
        clips.astype(float),
        repeats=10,
    )
    report("Features", forward(SpectroTemporalModulation(), waves), peers)

    peers = {
        name: forward_and_backward(make(**SAME_RESOLUTION, verbose=False, trainable=True), waves)
        for name, make in transforms.items()
    }
    report(
        "Trainable, forward and backward",
        forward_and_backward(SpectroTemporalModulation(trainable=True), waves),
        peers,
    )


if __name__ == "__main__":
    main()
