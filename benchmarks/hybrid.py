"""All hybrid features against openSMILE's eGeMAPS, on the same clips and one core.

Run it from the repository's root: `python benchmarks/hybrid.py`.
"""

from functools import partial

import torch
from harness import cpu_seconds, peer_cpu_seconds, peer_python, processor, real_clips, use_one_core
from torch import Tensor

from ser import SAMPLE_RATE
from ser.features.prosody import Prosodic
from ser.features.spectral import Spectral
from ser.features.wavelet import Wavelet
from ser.parts import Feature

CLIPS, SECONDS, BATCH = 60, 3, 1  # a clip at a time, as in a run on the CPU

PEER_SETUP = "import opensmile; smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)"
PEER_WORK = f"[smile(clip, {SAMPLE_RATE}) for clip in clips]"


def extract(features: list[Feature], waves: Tensor) -> None:
    with torch.inference_mode():
        for batch in waves.split(BATCH):
            lengths = torch.full((len(batch),), batch.shape[1])
            for feature in features:
                feature(batch, lengths)


def main() -> None:
    use_one_core()
    clips = real_clips(CLIPS, SECONDS)
    families = {"prosodic": Prosodic(), "spectral": Spectral(), "wavelet": Wavelet()}
    groups: dict[str, list[Feature]] = {name: [family] for name, family in families.items()}
    groups["all three"] = list(families.values())
    waves = torch.from_numpy(clips)
    seconds = {name: cpu_seconds(partial(extract, group, waves)) for name, group in groups.items()}
    peer = peer_python("opensmile", ["opensmile>=2.5"])
    seconds["eGeMAPS"] = peer_cpu_seconds(peer, PEER_SETUP, PEER_WORK, clips)

    print(f"{processor()}; {CLIPS} Berlin clips of {SECONDS} s; ms of one core per second of audio")
    for name, taken in seconds.items():
        print(f"{name:<12}{1000 * taken / (CLIPS * SECONDS):8.2f}")
    print(f"The hybrid features are {seconds['eGeMAPS'] / seconds['all three']:.1f} times as fast.")


if __name__ == "__main__":
    main()
