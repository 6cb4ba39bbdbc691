"""Synthetic voices: vowels from a harmonic source, in four invented manners that are named like emotions."""

import io
from itertools import product
from typing import NamedTuple

import numpy as np
import soundfile

from ser import SAMPLE_RATE
from ser.data.table import Clips, Source, make_table
from ser.support.files import cache_folder, write_whole
from ser.support.settings import Count


class Manner(NamedTuple):
    pitch: float  # times the speaker's own
    melody: float  # octaves that the pitch swings
    syllables: float  # a second
    tilt: float  # harmonic k has the amplitude k ** -tilt
    level: float


MANNERS = {
    "anger": Manner(1.35, 0.15, 6.0, 0.5, 0.6),
    "happiness": Manner(1.55, 0.35, 4.5, 1.0, 0.4),
    "neutral": Manner(1.0, 0.08, 3.8, 1.4, 0.25),
    "sadness": Manner(0.88, 0.03, 2.4, 2.1, 0.12),
}
VOWELS = np.array([[730, 1090, 2440], [530, 1840, 2480], [300, 2200, 3000], [570, 840, 2410]])  # Hz
FORMANT_HALF_WIDTH = 90  # Hz
CONTROL_STEP = 80  # samples between updates of the harmonics' amplitudes


def voice(manner: Manner, own_pitch: float, seconds: float, random: np.random.Generator) -> np.ndarray:
    """(samples,) float32 at 16 kHz."""
    pitch, melody, syllables, tilt, level = np.array(manner) * random.lognormal(0, 0.08, len(manner))
    time = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    f0 = own_pitch * pitch * 2 ** (melody * np.sin(2 * np.pi * (1.3 * time + random.random())))
    harmonics = np.arange(1, int(7000 / f0.max()))[:, None]
    syllable = (time[::CONTROL_STEP] * syllables).astype(int)
    formants = random.choice(VOWELS, syllable[-1] + 1)[syllable].T[:, None]
    resonance = 1 / np.hypot(1, (harmonics * f0[::CONTROL_STEP] - formants) / FORMANT_HALF_WIDTH)
    amplitudes = (resonance.sum(axis=0) * harmonics**-tilt).astype(np.float32).repeat(CONTROL_STEP, axis=1)
    phase = (2 * np.pi * (f0.cumsum() / SAMPLE_RATE % 1)).astype(np.float32)
    wave = (amplitudes[:, : len(time)] * np.sin(harmonics.astype(np.float32) * phase)).sum(axis=0)
    wave = wave * np.sin(np.pi * syllables * time) ** 2
    return (level * (wave / np.abs(wave).max() + random.normal(0, 0.004, len(time)))).astype(np.float32)


class Demo(Source):
    """Written to the cache folder, so that the whole method runs without a corpus."""

    synthetic = True

    def __init__(self, speakers: Count = 4, takes: Count = 8) -> None:
        self.speakers, self.takes = speakers, takes

    def clips(self) -> Clips:
        rows = []
        for speaker, (number, label), take in product(
            range(self.speakers), enumerate(MANNERS), range(self.takes)
        ):
            gender, pitch = ("female", 190) if speaker % 2 else ("male", 110)
            pitch_of_speaker = pitch * np.random.default_rng(speaker).uniform(0.92, 1.08)
            random = np.random.default_rng([speaker, number, take])
            wave = voice(MANNERS[label], pitch_of_speaker, random.uniform(1.0, 1.6), random)
            soundfile.write(content := io.BytesIO(), wave, SAMPLE_RATE, format="WAV")
            path = cache_folder() / "demo" / label / f"voice{speaker}_{take}.wav"
            write_whole(path, content.getvalue())
            rows.append({"path": path, "label": label, "speaker": f"voice{speaker}", "gender": gender})
        return Clips(
            make_table(rows), ["These voices are synthetic. Their scores say nothing about real speech."]
        )
