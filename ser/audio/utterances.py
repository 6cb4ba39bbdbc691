"""A recording of any length as its utterances, channel by channel, in constant memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ser import SAMPLE_RATE
from ser.audio.activity import FAINTEST, LIKELY, POSSIBLE, detect, find_speech, frame_power, to_frames
from ser.audio.detector import CONTEXT, FRAME, State
from ser.audio.listening import AUDIBLE, RISE, has_sound

# Durations are in the detector's frames, of 32 ms.
PAUSE = 20  # ends an utterance
LONGEST = 625  # 20 s: a longer one is cut where it is quietest in its second half
MARGIN = 8  # on each side, within which the edges are found
EDGE = 1  # kept beyond them
MEMORY = 156  # 5 s, over which the loudest and the quietest frame are remembered
STEP, LIVE_STEP = 256, 2  # heard at once
SAME_SOUND = 0.5  # correlation of two channels; two voices stay far under it
ECHO_SAMPLES = SAMPLE_RATE // 4  # by which one channel may lag
LEAK = 10.0  # a channel with so many times the power of the same sound is its source


class Utterance(NamedTuple):
    start: int  # in samples
    end: int
    channel: int
    wave: np.ndarray


class Channel:
    """Follows one channel, and proposes the stretches that may be utterances."""

    def __init__(self, any_sound: bool) -> None:
        self.any_sound = any_sound
        self.state: State | None = None
        self.powers = np.zeros(0, np.float32)  # of the latest frames
        self.heard = self.floor = self.last = 0  # frames: in all; before any margin; up to the latest speech
        self.first: int | None = None  # of the open stretch

    def hear(self, frames: np.ndarray) -> Iterator[tuple[int, int]]:
        """The first frame and the end of each stretch that closes in these (frames, CONTEXT + FRAME)."""
        self.powers = np.concatenate([self.powers[-LONGEST:], frame_power(frames)])
        origin = self.heard + len(frames) - len(self.powers)
        for probability in self._probabilities(frames).tolist():
            self.heard += 1
            if probability > (LIKELY if self.first is None else POSSIBLE):
                self.first, self.last = self.heard - 1 if self.first is None else self.first, self.heard
            if self.first is not None and self.heard - self.last >= PAUSE:
                yield from self.close()
            elif self.first is not None and self.last - self.first >= LONGEST:
                middle = self.first + LONGEST // 2
                cut = middle + int(self.powers[middle - origin : self.last - MARGIN - origin].argmin())
                yield self.start, cut
                self.first = self.floor = cut

    def close(self) -> Iterator[tuple[int, int]]:
        if self.first is not None:
            yield self.start, min(self.last + MARGIN, self.heard)
            self.first = None

    @property
    def start(self) -> int:
        """The first frame that a stretch to come may hold."""
        return max(self.floor, (self.heard if self.first is None else self.first) - MARGIN)

    def _probabilities(self, frames: np.ndarray) -> np.ndarray:
        recent = sliding_window_view(np.pad(self.powers, (MEMORY, 0), "edge"), MEMORY + 1)[-len(frames) :]
        loudest = recent.max(axis=1)
        if self.any_sound:
            least = np.maximum(RISE * recent.min(axis=1), FAINTEST * loudest)
            return recent[:, -1] > np.maximum(least, AUDIBLE)
        probabilities, self.state = detect(frames, np.maximum(loudest, AUDIBLE), self.state)
        return probabilities


def find_utterances(
    pieces: Iterable[np.ndarray], any_sound: bool = False, is_live: bool = False
) -> Iterator[Utterance]:
    """From consecutive (samples, channels) at 16 kHz, in the order of their starts, or if live of their ends.

    Channels that carry the same sound count as one. With `any_sound`, level alone tells sound from pauses.
    """
    channels: list[Channel] = []
    found: list[Utterance] = []  # those that one to come may precede or repeat
    held, offset, told = np.empty((0, 0), np.float32), -CONTEXT, 0
    for step in _steps(pieces, FRAME * (LIVE_STEP if is_live else STEP)):
        if step is None:
            stretches = [each.close() for each in channels]
        else:
            if not channels:
                channels, held = (
                    [Channel(any_sound) for _ in step],
                    np.zeros((len(step), CONTEXT), np.float32),
                )
            held = np.concatenate([held, step], axis=1)
            latest = held[:, -step.shape[1] - CONTEXT :]
            whole = np.pad(latest, ((0, 0), (0, -step.shape[1] % FRAME)))
            stretches = [each.hear(to_frames(wave)) for each, wave in zip(channels, whole, strict=True)]
        for number, closed in enumerate(stretches):
            for first, end in closed:
                waves = held[:, first * FRAME - offset : end * FRAME - offset]
                found += (new := _utterance(waves, first * FRAME, number, found, any_sound))
                yield from new if is_live else ()
        horizon = min((each.start for each in channels), default=0) * FRAME
        found.sort(key=lambda each: (each.start, each.channel))
        if not is_live:
            yield from (
                each for each in found if told <= each.start and (each.start < horizon or step is None)
            )
        found, told = [each for each in found if each.end > horizon], horizon
        held, offset = held[:, horizon - CONTEXT - offset :], horizon - CONTEXT


def _steps(pieces: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray | None]:
    """(channels, samples) of one size however the file is decoded; then the rest; then None."""
    held = None
    for piece in pieces:
        held = piece.T if held is None else np.concatenate([held, piece.T], axis=1)
        while held.shape[1] >= size:
            yield held[:, :size]
            held = held[:, size:]
    if held is not None and held.size:
        yield held
    yield None


def _utterance(
    waves: np.ndarray, start: int, channel: int, earlier: list[Utterance], any_sound: bool
) -> list[Utterance]:
    """A stretch (channels, samples) of one channel as an utterance, or as none if it is no new one."""
    own = waves[channel]
    if any_sound:
        if not has_sound(own):
            return []
        power = frame_power(to_frames(np.pad(own, (CONTEXT, -len(own) % FRAME))))
        kept = power >= FAINTEST * power.max()
    else:
        # Heard afresh, as a file would be: after speech, the detector is inclined to take music for more.
        is_speech, kept = find_speech(own)
        if not is_speech:
            return []
    frames = np.flatnonzero(kept)
    first, end = max(0, int(frames[0]) - EDGE) * FRAME, min(len(own), int(frames[-1] + 1 + EDGE) * FRAME)
    powers = waves.var(axis=1)
    twins = [number for number, wave in enumerate(waves) if number == channel or _same_sound(own, wave)]
    sources = [number for number in twins if LEAK * powers[number] > powers[twins].max()]
    shared = (
        min(each.end, start + end) - max(each.start, start + first)
        for each in earlier
        if each.channel in twins
    )
    if channel not in sources or sum(max(0, samples) for samples in shared) > (end - first) / 2:
        return []
    return [Utterance(start + first, start + end, sources[0], waves[sources[0], first:end].copy())]


def _same_sound(one: np.ndarray, other: np.ndarray) -> bool:
    # Differences stress the higher harmonics, in which voices of one pitch do not agree by chance.
    one, other = np.diff(one), np.diff(other)
    size = 1 << (len(one) + ECHO_SAMPLES).bit_length()
    products = np.fft.irfft(np.fft.rfft(one, size) * np.fft.rfft(other, size).conj())
    best = np.abs(np.concatenate([products[:ECHO_SAMPLES], products[-ECHO_SAMPLES:]])).max()
    return bool(best > SAME_SOUND * np.linalg.norm(one) * np.linalg.norm(other))
