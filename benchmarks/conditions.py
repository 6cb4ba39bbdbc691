"""Recording conditions to test under, each made in another way than the copies that methods train on."""

import io
from functools import cache
from itertools import product
from math import gcd

import numpy as np
import soundfile
import torch
from scipy import signal
from torch import Tensor

from ser import SAMPLE_RATE
from ser.audio.recording import Recording
from ser.augmentation import MP3, Distortion
from ser.support.files import data_folder

BACKGROUNDS = ("rain", "sea-waves", "fire-crackling", "helicopter", "chainsaw")
SPEED_OF_SOUND = 343


class Condition(Distortion):
    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        random = np.random.default_rng(generator.initial_seed())
        return torch.tensor(self.change(wave.numpy(), random), dtype=torch.float32)

    def change(self, wave: np.ndarray, random: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


def under(wave: np.ndarray, noise: np.ndarray, decibels: float) -> np.ndarray:
    """`noise`, so far under the mean power of `wave`."""
    return noise * (wave.std() / noise.std() * 10 ** (-decibels / 20))


@cache
def recorded(*kinds: str) -> list[np.ndarray]:
    paths = sorted(path for kind in kinds for path in (data_folder() / "sounds" / kind).iterdir())
    return [np.trim_zeros(Recording(path).read().wave()) for path in paths]


def background(samples: int, random: np.random.Generator, *kinds: str) -> np.ndarray:
    sound = recorded(*kinds)[random.integers(len(recorded(*kinds)))]
    return np.resize(np.roll(sound, random.integers(len(sound))), samples)


class Pauses(Condition):
    """Two seconds at each end, of real rain, muffled, 35 dB under the clip."""

    def change(self, wave: np.ndarray, random: np.random.Generator) -> np.ndarray:
        tone = signal.lfilter([1], [1, -0.9], background(4 * SAMPLE_RATE, random, "rain"))
        before, after = np.split(under(wave, tone, 35), 2)
        return np.concatenate([before, wave, after])


class Hiss(Condition):
    """White noise of uniform samples, 20 dB under the clip."""

    def change(self, wave: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return wave + under(wave, random.uniform(-1, 1, len(wave)), 20)


class Background(Condition):
    """Real rain, waves, fire, a helicopter or a chainsaw, 10 dB under the clip."""

    def change(self, wave: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return wave + under(wave, background(len(wave), random, *BACKGROUNDS), 10)


class Rate(Condition):
    """Saved in 16 bits at another rate, by SciPy's resampler."""

    def __init__(self, rate: int) -> None:
        super().__init__()
        self.rate = rate

    def change(self, wave: np.ndarray, random: np.random.Generator) -> np.ndarray:
        common = gcd(self.rate, SAMPLE_RATE)
        lower = signal.resample_poly(wave, self.rate // common, SAMPLE_RATE // common)
        soundfile.write(file := io.BytesIO(), lower.clip(-1, 1), self.rate, format="WAV")
        file.seek(0)
        return Recording(soundfile.read(file)).read().wave()


class Room(Condition):
    """A box by the image method (Allen and Berkley, 1979), with the microphone 1 to 2 m from the speaker."""

    def change(self, wave: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return signal.fftconvolve(wave, room_response(int(random.integers(40))))


@cache
def room_response(number: int, seconds: float = 0.5) -> np.ndarray:
    """Its walls give a reverberation time of `seconds`, by Sabine's formula."""
    random = np.random.default_rng(number)
    size = random.uniform([4.5, 4.5, 2.5], [7, 6, 3.2])
    speaker, angle = np.array([*size[:2] / 2, 1.5]), random.uniform(0, 2 * np.pi)
    microphone = speaker + random.uniform(1, 2) * np.array([np.cos(angle), np.sin(angle), -0.2])
    reflection = np.sqrt(1 - 0.161 * size.prod() / (2 * size @ np.roll(size, 1)) / seconds)
    cells = np.stack(np.meshgrid(*[np.arange(-20, 21)] * 3), axis=-1).reshape(-1, 3)
    response = np.zeros(round(seconds * SAMPLE_RATE))
    for mirrored in map(np.array, product((0, 1), repeat=3)):
        metres = np.linalg.norm(2 * cells * size + (1 - 2 * mirrored) * speaker - microphone, axis=1)
        gains = reflection ** (abs(cells - mirrored) + abs(cells)).sum(axis=1) / metres
        delays = (metres / SPEED_OF_SOUND * SAMPLE_RATE).round().astype(int)
        response += np.bincount(delays, gains, len(response))[: len(response)]
    # All images have one sign, so they pile up below the band of speech.
    response = signal.sosfilt(signal.butter(2, 80, "highpass", fs=SAMPLE_RATE, output="sos"), response)
    return response / np.linalg.norm(response)


CONDITIONS = {
    "pauses": (Pauses, {}),
    "hiss_20db": (Hiss, {}),
    "backgrounds_10db": (Background, {}),
    "rate_11khz": (Rate, {"rate": 11_025}),
    "rate_8khz": (Rate, {"rate": 8_000}),
    "mp3_16kbit": (MP3, {}),
    "room": (Room, {}),
}
