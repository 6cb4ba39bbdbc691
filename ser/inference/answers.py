"""Recordings of any length to rows: one for each, or for each of its windows or utterances."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ser import SAMPLE_RATE, WINDOW_SECONDS
from ser.audio.activity import find_speech
from ser.audio.channels import channel_number
from ser.audio.inputs import named_recordings
from ser.audio.listening import BANDS, has_sound, windows
from ser.audio.recording import LONGEST_CLIP_SECONDS, Recording, TooLong
from ser.audio.utterances import Utterance, find_utterances
from ser.errors import BadAudio, UserError
from ser.support.threads import side_by_side

SHORTEST_WINDOW_SECONDS = 0.5
NO_SPEECH = "holds no speech"


class Answer(NamedTuple):
    """For a recording, a window or an utterance. Without `values`, it is a pause or an `error`."""

    path: str
    values: np.ndarray | None = None  # probabilities, ratings or an embedding
    error: str | None = None
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    strange_band: str | None = None  # its band, if the model was trained on the other one alone


Hear = Callable[[str, np.ndarray], Answer]  # for a name and one clip, (samples,) at 16 kHz


@dataclass(frozen=True)
class Division:
    """What a row stands for. The arguments of `Model.predict`."""

    timeline: bool = False
    window: float = WINDOW_SECONDS
    hop: float | None = None
    channel: int | str | None = None
    utterances: bool = False
    any_sound: bool = False
    segments: bool = False  # some inputs are a manifest's rows

    def __post_init__(self) -> None:
        if self.timeline and self.utterances:
            raise UserError("Ask for a timeline of fixed windows or for utterances, not both.")
        if not self.timeline and (self.window != WINDOW_SECONDS or self.hop is not None):
            raise UserError("A window and a hop are for a timeline. Ask for one too.")
        if not (
            SHORTEST_WINDOW_SECONDS <= self.window <= LONGEST_CLIP_SECONDS
            and 0.01 <= self.step <= self.window
        ):
            raise UserError(
                f"The window must be from {SHORTEST_WINDOW_SECONDS} to {LONGEST_CLIP_SECONDS} s, "
                "and the hop from 0.01 s to the window."
            )

    @property
    def step(self) -> float:
        return self.window if self.hop is None else self.hop

    @property
    def places(self) -> list[str]:
        """The columns that say which part of a recording a row is for."""
        has_channel = self.utterances or self.segments
        return ["channel"] * has_channel + ["start", "end"] * (has_channel or self.timeline)

    def answers(self, hear: Hear, inputs: Any) -> Iterator[Answer]:
        """In constant memory."""
        named = named_recordings(inputs, None if self.channel is None else channel_number(self.channel))
        if self.timeline or self.utterances:
            divided = self._timeline if self.timeline else self._utterances
            return chain.from_iterable(divided(hear, *each) for each in named)
        first = list(islice(named, 2))
        # A lone recording keeps the threads for its own utterances.
        each_of = side_by_side if len(first) > 1 else map
        return each_of(lambda each: self._placed(hear, each[0], each[1]), chain(first, named))

    def _placed(self, hear: Hear, name: str, recording: Recording) -> Answer:
        answer = self._whole(hear, name, recording)
        return answer._replace(channel=recording.channel, start=recording.start, end=recording.end)

    def _whole(self, hear: Hear, name: str, recording: Recording) -> Answer:
        try:
            wave = recording.read().wave()
        except TooLong:
            return _mean(name, self._utterances(hear, name, recording))
        except BadAudio as error:
            return Answer(name, error=f"{name} {error}")
        if self.any_sound or find_speech(wave).found:
            return hear(name, wave)
        return Answer(name, error=f"{name} {NO_SPEECH}")

    def _utterances(self, hear: Hear, name: str, recording: Recording) -> Iterator[Answer]:
        def label(found: Utterance) -> Answer:
            return _at(hear(name, found.wave), recording, found.start, found.end, found.channel)

        faults: list[Answer] = []
        answer = None
        pieces = _until_fault(name, recording.stream(mixed=False), faults)
        each_of = map if recording.is_live else side_by_side  # which would wait to read ahead
        for answer in each_of(label, find_utterances(pieces, self.any_sound, recording.is_live)):
            yield answer
        yield from faults or [Answer(name, error=f"{name} {NO_SPEECH}")] * (answer is None)

    def _timeline(self, hear: Hear, name: str, recording: Recording) -> Iterator[Answer]:
        def label(item: tuple[int, np.ndarray]) -> Answer:
            start, wave = item
            is_wanted = has_sound(wave) if self.any_sound else find_speech(wave).found
            answer = hear(name, wave) if is_wanted else Answer(name)
            return _at(answer, recording, start, start + len(wave), None)

        faults: list[Answer] = []
        pieces = _until_fault(name, recording.stream(), faults)
        sizes = round(self.window * SAMPLE_RATE), round(self.step * SAMPLE_RATE)
        yield from (map if recording.is_live else side_by_side)(label, windows(pieces, *sizes))
        yield from faults


def _at(answer: Answer, recording: Recording, first: int, end: int, channel: int | None) -> Answer:
    """With its place in the whole file, from its samples and channel in the `recording`."""
    skipped = round((recording.start or 0) * SAMPLE_RATE)
    channel = channel if recording.channel is None else recording.channel
    return answer._replace(
        channel=channel, start=(skipped + first) / SAMPLE_RATE, end=(skipped + end) / SAMPLE_RATE
    )


def _mean(name: str, answers: Iterable[Answer]) -> Answer:
    """Of a recording's utterances, by their lengths."""
    total, seconds, bands = np.zeros(1), 0.0, Counter[str | None]()
    for answer in answers:
        if answer.values is None or answer.start is None or answer.end is None:
            return Answer(name, error=answer.error)
        total, seconds = (
            total + answer.values * (answer.end - answer.start),
            seconds + answer.end - answer.start,
        )
        bands[answer.strange_band] += 1
    return Answer(name, total / seconds, strange_band=bands.most_common(1)[0][0])


def _until_fault(name: str, pieces: Iterator[np.ndarray], faults: list[Answer]) -> Iterator[np.ndarray]:
    """A fault ends the stream and goes into `faults`, so that what came before it is still labelled."""
    try:
        yield from pieces
    except BadAudio as error:
        faults.append(Answer(name, error=f"{name} {error}"))


def with_band_warning(answers: Iterable[Answer], warn: Callable[[str], None]) -> Iterator[Answer]:
    """The same answers. After the last, one warning covers all whose band is strange to the model."""
    first, count = None, 0
    for answer in answers:
        if answer.strange_band:
            first, count = first or answer, count + 1
        yield answer
    if first:
        known, given = (BANDS[band] for band in sorted(BANDS, key=lambda band: band == first.strange_band))
        others = f" ({count} rows are)" if count > 1 else ""
        warn(
            f"This model was trained on {known} speech alone, but {first.path} is {given} audio{others}. "
            "Expect worse answers than its score promises."
        )
