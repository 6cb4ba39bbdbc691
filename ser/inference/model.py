"""A saved model, applied to files and arrays of any length."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from ser import SAMPLE_RATE, WINDOW_SECONDS
from ser.audio.activity import find_speech
from ser.audio.channels import channel_number
from ser.audio.inputs import named_recordings
from ser.audio.listening import BANDS, band_of, has_sound, windows
from ser.audio.recording import LONGEST_CLIP_SECONDS, Recording, TooLong
from ser.audio.utterances import Utterance, find_utterances
from ser.errors import BadAudio, UserError
from ser.inference import modelfile
from ser.support.devices import choose_device
from ser.support.files import user_path
from ser.support.threads import side_by_side

if TYPE_CHECKING:
    import pandas as pd

SHORTEST_WINDOW_SECONDS = 0.5
NO_SPEECH = "holds no speech"


class Answer(NamedTuple):
    """For a recording, a window or an utterance. Without a `prediction`, it is a pause or an `error`."""

    path: str
    prediction: str | None = None
    probabilities: np.ndarray | None = None  # (labels,)
    error: str | None = None
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    strange_band: str | None = None  # its band, if the model was trained on the other one alone


class Model:
    """What `ser.load` returns. `pipeline` is the torch module; `info` says how it was trained and scored."""

    def __init__(self, path: str | os.PathLike, allow: Collection[str] = (), device: str = "cpu") -> None:
        allow = [allow] if isinstance(allow, str) else allow
        pipeline, self.info, self.trained_on = modelfile.read(user_path(path), allow)
        self.device = choose_device(device)
        self.pipeline = pipeline.to(self.device)
        self.labels = pipeline.labels

    def predict(
        self,
        inputs: Any,
        timeline: bool = False,
        window: float = WINDOW_SECONDS,
        hop: float | None = None,
        channel: int | str | None = None,
        utterances: bool = False,
        any_sound: bool = False,
    ) -> "pd.DataFrame":
        """The table of `ser predict`, for files, folders and (array, sample rate) pairs, or one of them.

        With `timeline`, a row is a `window` of seconds, and one starts every `hop` (by default, `window`).
        With `utterances`, it is an utterance of one channel. `any_sound` labels what is not speech too.
        """
        import pandas as pd

        notes: list[str] = []
        answers = self.answers(inputs, timeline, window, hop, channel, utterances, any_sound)
        places = place_columns(timeline, utterances)
        rows = [self.cells(answer, places) for answer in with_band_warning(answers, notes.append)]
        for note in notes:
            warnings.warn(note, stacklevel=2)
        table = pd.DataFrame(rows, columns=self.columns(places))
        numbers = table.columns.drop(["path", "prediction", "error"])
        return table.astype({name: "Int64" if name == "channel" else float for name in numbers})

    def columns(self, places: Sequence[str]) -> list[str]:
        return ["path", *places, "prediction", *(f"p_{name}" for name in self.labels), "error"]

    def cells(self, answer: Answer, places: Sequence[str]) -> list[Any]:
        shares = [None] * len(self.labels) if answer.probabilities is None else answer.probabilities.tolist()
        return [
            answer.path,
            *(getattr(answer, name) for name in places),
            answer.prediction,
            *shares,
            answer.error,
        ]

    def answers(
        self,
        inputs: Any,
        timeline: bool = False,
        window: float = WINDOW_SECONDS,
        hop: float | None = None,
        channel: int | str | None = None,
        utterances: bool = False,
        any_sound: bool = False,
    ) -> Iterator[Answer]:
        """`predict`, a row at a time, in constant memory."""
        if timeline and utterances:
            raise UserError("Ask for a timeline of fixed windows or for utterances, not both.")
        if not timeline and (window != WINDOW_SECONDS or hop is not None):
            raise UserError("A window and a hop are for a timeline. Ask for one too.")
        hop = window if hop is None else hop
        if not (SHORTEST_WINDOW_SECONDS <= window <= LONGEST_CLIP_SECONDS and 0.01 <= hop <= window):
            raise UserError(
                f"The window must be from {SHORTEST_WINDOW_SECONDS} to {LONGEST_CLIP_SECONDS} s, "
                "and the hop from 0.01 s to the window."
            )
        named = named_recordings(inputs, None if channel is None else channel_number(channel))
        any_sound = any_sound or not self.info["needs_speech"]
        if timeline:
            return chain.from_iterable(self._timeline(*each, window, hop, any_sound) for each in named)
        if utterances:
            return chain.from_iterable(self._utterances(*each, any_sound) for each in named)
        first = list(islice(named, 2))
        # A lone recording keeps the threads for its own utterances.
        each_of = side_by_side if len(first) > 1 else map
        return each_of(lambda each: self._whole(each[0], each[1], any_sound), chain(first, named))

    @torch.no_grad()
    def hear(self, name: str, wave: np.ndarray) -> Answer:
        """For one clip, (samples,) at 16 kHz, whatever it holds."""
        waves = torch.tensor(wave, device=self.device)[None]
        scores = self.pipeline(waves, torch.tensor([len(wave)], device=self.device))[0]
        probabilities = (scores / self.info["temperature"]).softmax(dim=0).cpu().numpy()
        if not np.isfinite(probabilities).all():
            return Answer(name, error=f"{name} gives scores that are not finite")
        only = next((band for band in BANDS if self.info[band]), None)
        own = only and band_of(wave)
        return self._answer(name, probabilities, None if own == only else own)

    def _whole(self, name: str, recording: Recording, any_sound: bool) -> Answer:
        try:
            wave = recording.read().wave()
        except TooLong:
            return self._mean(name, self._utterances(name, recording, any_sound))
        except BadAudio as error:
            return Answer(name, error=f"{name} {error}")
        if any_sound or find_speech(wave).found:
            return self.hear(name, wave)
        return Answer(name, error=f"{name} {NO_SPEECH}")

    def _mean(self, name: str, answers: Iterable[Answer]) -> Answer:
        """Of a recording's utterances, by their lengths."""
        total, bands = np.zeros(len(self.labels)), Counter[str | None]()
        for answer in answers:
            if answer.probabilities is None or answer.start is None or answer.end is None:
                return Answer(name, error=answer.error)
            total += answer.probabilities * (answer.end - answer.start)
            bands[answer.strange_band] += 1
        return self._answer(name, total / total.sum(), bands.most_common(1)[0][0])

    def _utterances(self, name: str, recording: Recording, any_sound: bool) -> Iterator[Answer]:
        def label(found: Utterance) -> Answer:
            start, end = found.start / SAMPLE_RATE, found.end / SAMPLE_RATE
            channel = recording.channel or found.channel
            return self.hear(name, found.wave)._replace(channel=channel, start=start, end=end)

        faults: list[Answer] = []
        answer = None
        pieces = _until_fault(name, recording.stream(mixed=False), faults)
        for answer in side_by_side(label, find_utterances(pieces, any_sound)):
            yield answer
        yield from faults or [Answer(name, error=f"{name} {NO_SPEECH}")] * (answer is None)

    def _timeline(
        self, name: str, recording: Recording, window: float, hop: float, any_sound: bool
    ) -> Iterator[Answer]:
        def label(item: tuple[int, np.ndarray]) -> Answer:
            start, wave = item
            is_wanted = has_sound(wave) if any_sound else find_speech(wave).found
            answer = self.hear(name, wave) if is_wanted else Answer(name)
            return answer._replace(start=start / SAMPLE_RATE, end=(start + len(wave)) / SAMPLE_RATE)

        faults: list[Answer] = []
        pieces = _until_fault(name, recording.stream(), faults)
        yield from side_by_side(label, windows(pieces, round(window * SAMPLE_RATE), round(hop * SAMPLE_RATE)))
        yield from faults

    def _answer(self, name: str, probabilities: np.ndarray, strange_band: str | None) -> Answer:
        return Answer(name, self.labels[probabilities.argmax()], probabilities, strange_band=strange_band)


def place_columns(timeline: bool, utterances: bool) -> list[str]:
    """Those that say which part of a recording a row is for."""
    return ["channel"] * utterances + ["start", "end"] * (timeline or utterances)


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
