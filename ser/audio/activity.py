"""Whether a clip holds speech, and where. All waveforms are float32 arrays at 16 kHz."""

from functools import lru_cache
from typing import NamedTuple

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
    power = frame_power(frames)
    loudest = np.sort(power)[-WORD:].mean(keepdims=True)
    probabilities, _ = detect(frames, loudest)
    if not has_word(probabilities) or _is_steady(frames, probabilities > LIKELY):
        return Speech(False, np.ones(len(frames), bool))
    speech = _runs_with(
        probabilities > POSSIBLE, _widened(_mean_of_next(probabilities) > LIKELY, 0, WORD - 1)
    )
    speech = _widened(speech, ONSET, 0)
    # The detector misses some shouts, sobs and whispers.
    if (~speech).sum() >= WORD:
        rises = (power > RISE * np.median(power[~speech])) & (power > FAINTEST * loudest)
        near = _widened(rises | speech, GAP // 2, GAP // 2)
        speech |= rises & _runs_with(near, speech)
    first, last = np.flatnonzero(speech)[[0, -1]]
    kept = _widened(speech, HALF_PAUSE, HALF_PAUSE)
    kept[:first] = kept[last + 1 :] = False
    return Speech(True, kept)


def to_frames(wave: np.ndarray) -> np.ndarray:
    """(CONTEXT + samples,) -> (frames, CONTEXT + FRAME)."""
    return sliding_window_view(wave, CONTEXT + FRAME)[::FRAME]


def frame_power(frames: np.ndarray) -> np.ndarray:
    return frames[:, CONTEXT:].var(axis=1)


def detect(frames: np.ndarray, loudest: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
    """Each frame's probability of speech, heard against the `loudest` power, (frames,) or (1,)."""
    gains = LEVEL / np.sqrt(np.maximum(loudest, QUIETEST))
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        probabilities, state = detector()(torch.from_numpy(frames * gains[:, None]), state)
    return probabilities.numpy(), state


def has_word(probabilities: np.ndarray) -> bool:
    return bool(_mean_of_next(probabilities).max() > SURE)


def _is_steady(frames: np.ndarray, marked: np.ndarray) -> bool:
    """The detector takes hum for a vowel, but no voice keeps its level as hum or a tone does."""
    squares = np.square(frames[:, CONTEXT:])
    levels = 10 * np.log10(squares[:-1] @ TAPER[:FRAME] + squares[1:] @ TAPER[FRAME:] + QUIETEST)
    return bool(np.median(np.abs(np.diff(levels))[marked[1:-1]]) < LEAST_CHANGE)


def _mean_of_next(probabilities: np.ndarray) -> np.ndarray:
    """(frames,): the mean of the `WORD` frames from each, with none past the end."""
    return np.convolve(probabilities, np.full(WORD, 1 / WORD))[WORD - 1 :]


def _widened(marked: np.ndarray, before: int, after: int) -> np.ndarray:
    return np.convolve(marked, np.ones(before + after + 1))[before:][: len(marked)] > 0


def _runs_with(marked: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The runs of `marked` frames that hold one of `seeds`."""
    runs = np.cumsum(~marked)
    return marked & np.isin(runs, runs[marked & seeds])
