"""The sounds that an exported file is checked on: synthetic voices, short and long, loud and in noise."""

from collections.abc import Iterator

import numpy as np

from ser import SAMPLE_RATE
from ser.data.demo import MANNERS, voice

# Seconds of voice, of pause at each end, and the gain. The last is longer than an encoder hears at once.
TRIALS = ((2.0, 0.5, 1.0), (0.3, 0.0, 0.01), (3.3, 1.5, 0.3), (31.0, 0.1, 1.0))
MANNER, PITCH = MANNERS["neutral"], 100  # which the detector mostly takes for speech
PIECE_SECONDS, ROOM_TONE = 2.0, 1e-3


def trial_waves() -> Iterator[np.ndarray]:
    """Each (samples,) float32 at 16 kHz."""
    random = np.random.default_rng(0)
    for seconds, pause, gain in TRIALS:
        pieces = [voice(MANNER, PITCH, PIECE_SECONDS, random) for _ in np.arange(0, seconds, PIECE_SECONDS)]
        wave = np.pad(np.concatenate(pieces)[: round(seconds * SAMPLE_RATE)], round(pause * SAMPLE_RATE))
        yield (gain * (wave + random.normal(0, ROOM_TONE, len(wave)))).astype(np.float32)
