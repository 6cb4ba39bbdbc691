"""Windows of a long recording, and what kind of sound a waveform holds. All arrays are 16 kHz."""

from collections.abc import Iterable, Iterator

import numpy as np

from ser import SAMPLE_RATE

BANDS = {"wide_band": "wide-band", "telephone_band": "telephone-band"}
FRAME = 512  # 32 ms
TAPER = np.blackman(FRAME).astype(np.float32)
POWER_SCALE = 2 / (FRAME * np.square(TAPER).sum())
FREQUENCIES = np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE)
VOICE_BAND = (FREQUENCIES >= 200) & (FREQUENCIES <= 3400)
ABOVE_TELEPHONE = FREQUENCIES >= 4400
TELEPHONE_RATIO = 1e-5  # of the power above the telephone band to that inside it
ROUNDING_NOISE = 2.0**-30 / 6  # above the telephone band, of 16-bit samples with dither, and a margin
AUDIBLE = 1e-8  # power in the voice band: 80 dB under full scale
RISE = 4.0  # a voice stands 6 dB over its own quiet frames, which steady noise does not
SOUND_FRAMES = 8  # a quarter of a second


def windows(pieces: Iterable[np.ndarray], size: int, hop: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each window's first sample and its samples. A rest of under half a window joins the last one."""
    held, start = np.empty(0, np.float32), 0
    for piece in pieces:
        held = np.concatenate([held, piece])
        while len(held) >= max(hop + size // 2, size + 1):
            yield start, held[:size]
            held, start = held[hop:], start + hop
    if len(held):
        yield start, held


def _powers(wave: np.ndarray) -> np.ndarray:
    """(frames, frequencies), scaled so that a frame's sum is its mean square."""
    frames = wave[: len(wave) // FRAME * FRAME].reshape(-1, FRAME)
    return np.abs(np.fft.rfft(frames * TAPER)) ** 2 * POWER_SCALE


def has_sound(wave: np.ndarray) -> bool:
    """False for silence, hum and steady noise. It goes by level alone, so music passes."""
    power = _powers(wave)[:, VOICE_BAND].sum(axis=1)
    audible = power[power > AUDIBLE]
    return len(audible) > 0 and bool((audible > RISE * np.percentile(audible, 10)).sum() >= SOUND_FRAMES)


def band_of(wave: np.ndarray) -> str:
    """One of `BANDS`."""
    powers = _powers(wave)
    above = powers[:, ABOVE_TELEPHONE].sum() - ROUNDING_NOISE * len(powers)
    return "telephone_band" if above < TELEPHONE_RATIO * powers[:, VOICE_BAND].sum() else "wide_band"
