"""256 bytes that a recording shares with its re-encoded, resampled, quieter or padded copies.

The magnitude spectrum of a whole clip does not change with a shift in time. Its ripple, a few hertz wide,
comes from the phases between sounds that lie far apart: a codec keeps them, and no second take repeats them.
The bits are the signs of random projections of that ripple (SimHash), so two clips whose ripples have the
correlation r differ in the share arccos(r) / pi of their bits.

Model files store these bits: a change to any number here is a change of their format.
"""

import hashlib

import numpy as np
from scipy import fft

from ser import SAMPLE_RATE

FINGERPRINT_BYTES = 256
BAND = (100, 200, 3000, 3400)  # Hz, the corners of a trapezoid that any telephone line nearly passes
BLOCK = 32  # samples at the 8 kHz that the band needs: 4 ms
POWER_BLOCKS = 7  # the moving average of the short-time power
LEVEL_BLOCKS = 50  # a clip's level is the power that it reaches for this long, so that no click sets it
LEAST_LEVEL = 0.05  # of the highest power, so that the pause after a brief word does not set it either
LEAST_BLOCKS = 75  # a shorter sound has too little ripple to tell it from others
# Powers, as shares of the level.
AUDIBLE, DIGITAL_SILENCE = 0.03, 1e-5
LEAST_GATE, MOST_GATE = 0.06, 0.7
GATE_OVER_BACKGROUND = 4
PERIOD = 16_384  # samples: the spectrum is read every 0.49 Hz, whatever the clip's length
RIPPLE_BINS = 9  # the moving average that the ripple is taken against
STRONG_BINS = 800  # the strongest 390 Hz count most, since a codec keeps them best
LEAST_LAG = 400  # samples: within 50 ms, two takes are alike
LAG_BLOCKS = 5  # the moving average that evens out the lags
# From a hash, since numpy does not promise to keep its random streams.
SIGNS = np.float32(1) - 2 * np.unpackbits(np.frombuffer(hashlib.shake_128(b"ser").digest(PERIOD // 16), "u1"))


def fingerprint(wave: np.ndarray) -> np.ndarray:
    """(samples,) at 16 kHz to (256,) uint8, or to (0,) if it holds under about 0.3 s of sound."""
    nothing = np.empty(0, np.uint8)
    if len(wave) < 2 * BLOCK * LEAST_BLOCKS or not 0 < (peak := np.abs(wave).max()) < np.inf:
        return nothing
    scaled = wave / peak
    blocks = _band(scaled - scaled.mean()).reshape(-1, BLOCK)
    power = _smooth(np.einsum("ij,ij->i", blocks, blocks), POWER_BLOCKS)
    level = max(_largest(power, LEVEL_BLOCKS), LEAST_LEVEL * power.max())
    if _largest(power, LEAST_BLOCKS) <= AUDIBLE * level:
        return nothing
    cepstrum = _cepstrum(_ripple(_levelled(blocks, power / level)))
    projections = fft.rfft(cepstrum * SIGNS)[1 : 1 + 4 * FINGERPRINT_BYTES]
    return np.packbits(np.concatenate([projections.real, projections.imag]) > 0)


def _band(wave: np.ndarray) -> np.ndarray:
    """The band at 8 kHz, followed by some silence."""
    least = len(wave) + 2048
    step = 1 << least.bit_length() - 3
    size = -(-least // step) * step  # 5 to 8 times a power of two, for a fast transform
    spectrum = fft.rfft(wave, size)[: size // 4 + 1]
    spectrum *= np.interp(np.arange(len(spectrum)), np.multiply(BAND, size / SAMPLE_RATE), (0, 1, 1, 0))
    return fft.irfft(spectrum)


def _levelled(blocks: np.ndarray, power: np.ndarray) -> np.ndarray:
    """The samples, with the loud sounds at one level and the pauses, whatever fills them, silent."""
    sounding = np.sort(power[power > DIGITAL_SILENCE])
    low, middle = sounding[len(sounding) // 10], sounding[len(sounding) * 4 // 10]
    background = low * (low / middle) ** 2  # hum and room tone are steady, and soft speech is not
    gate = np.clip(GATE_OVER_BACKGROUND * background, LEAST_GATE, MOST_GATE)
    gain = (power / (power + gate)) ** 4 / np.sqrt(power + gate)
    ramp = np.arange(BLOCK, dtype=np.float32) / BLOCK
    return (blocks * (gain[:, None] + np.diff(gain, append=gain[-1])[:, None] * ramp)).ravel()


def _ripple(samples: np.ndarray) -> np.ndarray:
    """(PERIOD / 2 + 1,): each magnitude against its neighbours, bounded so that no line of hum stands out."""
    wrapped = np.pad(samples, (0, -len(samples) % PERIOD)).reshape(-1, PERIOD).sum(axis=0)
    magnitude = np.abs(fft.rfft(wrapped))
    magnitude = magnitude / magnitude.max() + 1e-6
    mean = _smooth(magnitude, RIPPLE_BINS)
    power = np.exp(2 * _smooth(np.log(magnitude), RIPPLE_BINS))
    power[:RIPPLE_BINS] = power[-RIPPLE_BINS:] = 0  # where the average runs over the edge
    weight = (power / (power + _largest(power, STRONG_BINS))) ** 2
    return weight * (magnitude - mean) / (magnitude + mean)


def _cepstrum(ripple: np.ndarray) -> np.ndarray:
    """(PERIOD / 2,): the ripple by lag, evened out so that a regular rhythm does not put it all in a few."""
    lags = fft.irfft(ripple)[: PERIOD // 2].reshape(-1, BLOCK)
    lags.flat[:LEAST_LAG] = 0
    power = _smooth(np.einsum("ij,ij->i", lags, lags), LAG_BLOCKS)
    return (lags / np.sqrt(power + power.mean())[:, None]).ravel()


def _smooth(values: np.ndarray, width: int) -> np.ndarray:
    """A moving average, taken twice."""
    window = np.full(width, 1 / width, np.float32)
    return np.convolve(np.convolve(values, window, "same"), window, "same")


def _largest(values: np.ndarray, rank: int) -> np.float32:
    return np.partition(values, -rank)[-rank]
