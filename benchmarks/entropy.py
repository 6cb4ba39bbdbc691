"""Approximate and sample entropy on one core, beside antropy.

SER_DATA=/corpora python benchmarks/entropy.py
"""

import antropy
import numpy as np
import torch
from harness import cpu_seconds, processor, real_clips, use_one_core

from ser.features import entropies

CLIPS, SECONDS, LONGER = 4, 2, 10


def main() -> None:
    use_one_core()
    clips = real_clips(CLIPS, SECONDS)
    waves, long_waves = torch.from_numpy(clips), torch.from_numpy(real_clips(CLIPS, LONGER * SECONDS))
    expected = np.empty((CLIPS, 2))

    def run_antropy() -> None:
        expected[:] = [(antropy.app_entropy(x), antropy.sample_entropy(x)) for x in clips.astype(float)]

    theirs = cpu_seconds(run_antropy, repeats=1)
    ours, longer = cpu_seconds(lambda: entropies(waves)), cpu_seconds(lambda: entropies(long_waves))

    print(f"{processor()}, one core, {CLIPS} Berlin clips of {SECONDS} s")
    for name, seconds in {"ser": ours, "antropy": theirs}.items():
        print(f"  {name:<10}{1000 * seconds / (CLIPS * SECONDS):9.2f} ms per s")
    print(f"ser is {theirs / ours:.0f} times as fast.")
    for dtype in (torch.float32, torch.float64):
        difference = abs(entropies(waves.to(dtype)).numpy() - expected).max()
        print(f"Largest difference from antropy in {dtype}: {difference:.1e}")
    print(f"Clips {LONGER} times as long cost {longer / ours:.1f} times as much.")


if __name__ == "__main__":
    main()
