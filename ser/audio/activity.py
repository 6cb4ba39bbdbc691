"""Whether a clip holds speech, and where. All waveforms are float32 arrays at 16 kHz.

The rules take numpy's arrays, which are faster at this size, or torch's, which can be exported.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from ser.audio.detector import CONTEXT, FRAME, State, detector

# Durations are in the detector's frames, of 32 ms.
LEVEL = 0.1  # root mean square that the loudest frames are brought to, so that gain does not matter
QUIETEST = 1e-12  # power under which nothing is amplified further
WORD = 8  # so many in a row must be speech with a mean probability of `SURE`
SURE, LIKELY, POSSIBLE = 0.7, 0.5, 0.3
RISE = 10.0  # power over the background at which sound that adjoins speech belongs to it
FAINTEST = 10**-2.5  # of the loudest power: fainter sound does not, as any noise would hide it
LEAST_CHANGE = 0.15  # dB from frame to frame: speech changes by 3, and by 1 under as loud a noise
TAPER = np.hanning(2 * FRAME).astype(np.float32) ** 2
ONSET = 2  # frames that the detector takes to notice speech
GAP = 6  # within an utterance, as before a plosive
HALF_PAUSE = 12  # a pause longer than twice this is shortened to that

Array = Any  # numpy's or torch's


class Speech(NamedTuple):
    found: bool
    kept: np.ndarray  # (frames,) true for the speech and its short pauses; without speech, for all

    def samples(self, count: int) -> np.ndarray:
        """The positions of the kept samples, in a clip of `count`."""
        return np.flatnonzero(self.kept.repeat(FRAME)[:count])


def find_speech(wave: np.ndarray) -> Speech:
    """For one clip. Each of a method's features asks in turn, so the latest answers are remembered."""
    return _find_speech(np.asarray(wave, np.float32).tobytes())


@lru_cache(maxsize=32)
def _find_speech(samples: bytes) -> Speech:
    wave = np.frombuffer(samples, np.float32)
    frames = to_frames(np.pad(wave - wave.mean(), (CONTEXT, -len(wave) % FRAME)))
    found, kept = speech_in(frames, lambda scaled: _detected(scaled)[0])
    return Speech(found.item(), kept)


def speech_in(frames: Array, detected: Callable[[Array], Array]) -> tuple[Array, Array]:
    """A clip's (frames, CONTEXT + FRAME) -> the fields of `Speech`. `detected` gives their probabilities."""
    power = frame_power(frames)
    loudest = power[power.argsort()][-WORD:].mean()[None]
    probabilities = detected(_levelled(frames, loudest))
    ahead = _sums(probabilities, 0, WORD - 1) / WORD
    found = (ahead.max() > SURE) & ~_is_steady(frames, probabilities > LIKELY)
    speech = _runs_with(probabilities > POSSIBLE, _widened(ahead > LIKELY, 0, WORD - 1))
    speech = _widened(speech, ONSET, 0)
    # The detector misses some shouts, sobs and whispers.
    rises = (power > RISE * _median(power, ~speech)) & (power > FAINTEST * loudest)
    near = _widened(rises | speech, GAP // 2, GAP // 2)
    speech = speech | (rises & _runs_with(near, speech) & ((~speech).sum() >= WORD))
    return found, (_widened(speech, HALF_PAUSE, HALF_PAUSE) & spanned(speech)) | ~found


def to_frames(wave: np.ndarray) -> np.ndarray:
    """(CONTEXT + samples,) -> (frames, CONTEXT + FRAME)."""
    return sliding_window_view(wave, CONTEXT + FRAME)[::FRAME]


def frame_power(frames: Array) -> Array:
    return _library(frames).var(frames[:, CONTEXT:], axis=1, correction=0)


def detect(frames: np.ndarray, loudest: np.ndarray, state: State | None) -> tuple[np.ndarray, State]:
    """Each frame's probability of speech, heard against the `loudest` power (frames,)."""
    return _detected(_levelled(frames, loudest), state)


def spanned(marked: Array) -> Array:
    """(frames,): true from the first of the `marked` to the last."""
    so_far = (marked * 1).cumsum(0)
    return (so_far > 0) & (marked | (so_far < so_far[-1]))


def _library(values: Array) -> Any:
    return torch if isinstance(values, torch.Tensor) else np


def _levelled(frames: Array, loudest: Array) -> Array:
    return frames * (LEVEL / _library(frames).sqrt(loudest.clip(QUIETEST)))[:, None]


def _detected(frames: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        probabilities, state = detector()(torch.from_numpy(frames), state)
    return probabilities.numpy(), state


def _is_steady(frames: Array, marked: Array) -> Array:
    """The detector takes hum for a vowel, but no voice keeps its level as hum or a tone does."""
    library, squares = _library(frames), frames[:, CONTEXT:] ** 2
    rising, falling = (squares @ library.asarray(half) for half in (TAPER[:FRAME], TAPER[FRAME:]))
    levels = 10 * library.log10(library.roll(rising, 1) + falling + QUIETEST)
    is_inner = _sums(library.ones_like(levels), 1, 1) == 3
    return _median(abs(library.roll(levels, -1) - levels), marked & is_inner) < LEAST_CHANGE


def _median(values: Array, chosen: Array) -> Array:
    """(1,). Of none, it is infinite."""
    values, count = _library(values).where(chosen, values, np.inf), chosen.sum()[None]
    ordered = values[values.argsort()]
    return (ordered[(count - 1).clip(0) // 2] + ordered[count // 2]) / 2


def _sums(values: Array, earlier: int, later: int) -> Array:
    """(frames,): of each frame with so many `earlier` and `later` ones, and none past the ends."""
    library = _library(values)
    before, after = (library.zeros(count, dtype=library.float64) for count in (earlier + 1, later))
    totals = library.concatenate([before, library.asarray(values, dtype=library.float64), after]).cumsum(0)
    return totals[earlier + later + 1 :] - totals[: -(earlier + later + 1)]


def _widened(marked: Array, before: int, after: int) -> Array:
    return _sums(marked, after, before) > 0


def _runs_with(marked: Array, seeds: Array) -> Array:
    """The runs of `marked` frames that hold one of `seeds`."""
    runs = (~marked * 1).cumsum(0)
    return marked & ((runs[:, None] == runs) & (marked & seeds)).any(1)
