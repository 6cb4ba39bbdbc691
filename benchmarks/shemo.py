"""A stand-in with ShEMO's layout, size and emotions, cut from Berlin's speech. Its scores mean nothing."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from harness import all_speech

from ser import SAMPLE_RATE

COUNTS = {"A": 1059, "F": 38, "H": 201, "N": 1028, "S": 449, "W": 225}
SPEAKERS = [f"F{n:02}" for n in range(1, 32)] + [f"M{n:02}" for n in range(1, 57)]
RATE, SHORTEST_SECONDS, PIECE = 44_100, 0.4, 4_410


def write_stand_in(root: Path, share: float = 1, mean_seconds: float = 4.1) -> None:
    """Each clip joins random pieces, or clips that overlap would count as copies and link the speakers."""
    pieces, random = soxr.resample(all_speech(), SAMPLE_RATE, RATE), np.random.default_rng(0)
    pieces = pieces[: len(pieces) // PIECE * PIECE].reshape(-1, PIECE)
    pieces = pieces[pieces.std(axis=1) > pieces.std() / 2]
    for emotion, count in COUNTS.items():
        for number in range(round(share * count)):
            take, speaker = divmod(number, len(SPEAKERS))
            seconds = SHORTEST_SECONDS + random.gamma(1.5, (mean_seconds - SHORTEST_SECONDS) / 1.5)
            wave = pieces[random.integers(len(pieces), size=round(seconds * RATE / PIECE))].ravel()
            soundfile.write(root / f"{SPEAKERS[speaker]}{emotion}{take + 1:02}.wav", 0.8 * wave, RATE)
