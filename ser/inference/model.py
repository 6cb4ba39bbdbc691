"""A saved model, applied to files and arrays of any length."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from ser import SAMPLE_RATE, WINDOW_SECONDS
from ser.audio.inputs import named_recordings
from ser.audio.listening import has_speech, is_telephone_band, windows
from ser.audio.recording import LONGEST_CLIP_SECONDS, Recording, TooLong
from ser.errors import BadAudio, UserError
from ser.inference import modelfile
from ser.support.devices import choose_device
from ser.support.files import user_path
from ser.support.threads import side_by_side

if TYPE_CHECKING:
    import pandas as pd

SHORTEST_WINDOW_SECONDS = 0.5


class Answer(NamedTuple):
    """For a recording or a window of it. Without a `prediction`, it is silence or an `error`."""

    path: str
    prediction: str | None = None
    probabilities: np.ndarray | None = None  # (labels,)
    error: str | None = None
    start: float | None = None
    end: float | None = None
    out_of_band: bool = False  # telephone-band audio, for a model of wide-band speech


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
        channel: int | None = None,
    ) -> "pd.DataFrame":
        """The table of `ser predict`, for files, folders and (array, sample rate) pairs, or one of them.

        With `timeline`, a row is a `window` of seconds, and one starts every `hop` (by default, `window`).
        """
        import pandas as pd

        notes: list[str] = []
        answers = list(with_band_warning(self.answers(inputs, timeline, window, hop, channel), notes.append))
        for note in notes:
            warnings.warn(note, stacklevel=2)
        columns = self.columns(timeline)
        table = pd.DataFrame([self.cells(answer, timeline) for answer in answers], columns=columns)
        return table.astype({name: float for name in columns if name not in ("path", "prediction", "error")})

    def columns(self, timeline: bool) -> list[str]:
        times = ["start", "end"] if timeline else []
        return ["path", *times, "prediction", *(f"p_{name}" for name in self.labels), "error"]

    def cells(self, answer: Answer, timeline: bool) -> list[Any]:
        times = [answer.start, answer.end] if timeline else []
        shares = [None] * len(self.labels) if answer.probabilities is None else answer.probabilities.tolist()
        return [answer.path, *times, answer.prediction, *shares, answer.error]

    def answers(
        self,
        inputs: Any,
        timeline: bool = False,
        window: float = WINDOW_SECONDS,
        hop: float | None = None,
        channel: int | None = None,
    ) -> Iterator[Answer]:
        """`predict`, a row at a time, in constant memory."""
        if not timeline and (window != WINDOW_SECONDS or hop is not None):
            raise UserError("A window and a hop are for a timeline. Ask for one too.")
        hop = window if hop is None else hop
        if not (SHORTEST_WINDOW_SECONDS <= window <= LONGEST_CLIP_SECONDS and 0.01 <= hop <= window):
            raise UserError(
                f"The window must be from {SHORTEST_WINDOW_SECONDS} to {LONGEST_CLIP_SECONDS} s, "
                "and the hop from 0.01 s to the window."
            )
        if channel is not None and channel < 0:
            raise UserError("Channels are counted from 0.")
        named = named_recordings(inputs, channel)
        if timeline:
            return chain.from_iterable(self._timeline(*each, window, hop) for each in named)
        first = list(islice(named, 2))
        # A lone recording keeps the threads for its own windows.
        return (side_by_side if len(first) > 1 else map)(lambda each: self._whole(*each), chain(first, named))

    @torch.no_grad()
    def hear(self, name: str, wave: np.ndarray) -> Answer:
        """For one clip, (samples,) at 16 kHz."""
        waves = torch.tensor(wave, device=self.device)[None]
        scores = self.pipeline(waves, torch.tensor([len(wave)], device=self.device))[0]
        probabilities = (scores / self.info["temperature"]).softmax(dim=0).cpu().numpy()
        if not np.isfinite(probabilities).all():
            return Answer(name, error=f"{name} gives scores that are not finite")
        return self._answer(name, probabilities, self.info["wide_band"] and is_telephone_band(wave))

    def _whole(self, name: str, recording: Recording) -> Answer:
        try:
            return self.hear(name, recording.read().wave())
        except TooLong:
            pass
        except BadAudio as error:
            return Answer(name, error=f"{name} {error}")
        total, heard, narrow = np.zeros(len(self.labels)), 0, 0
        for answer in self._timeline(name, recording, WINDOW_SECONDS, WINDOW_SECONDS):
            if answer.error:
                return answer
            if answer.probabilities is not None:
                total, heard, narrow = total + answer.probabilities, heard + 1, narrow + answer.out_of_band
        if not heard:
            return Answer(name, error=f"{name} holds no speech")
        return self._answer(name, total / heard, out_of_band=narrow > heard / 2)

    def _timeline(self, name: str, recording: Recording, window: float, hop: float) -> Iterator[Answer]:
        faults = []

        def pieces() -> Iterator[np.ndarray]:
            # A fault ends the stream, so that what came before it is still labelled.
            try:
                yield from recording.stream()
            except BadAudio as error:
                faults.append(Answer(name, error=f"{name} {error}"))

        def label(item: tuple[int, np.ndarray]) -> Answer:
            start, wave = item
            answer = self.hear(name, wave) if has_speech(wave) else Answer(name)
            return answer._replace(start=start / SAMPLE_RATE, end=(start + len(wave)) / SAMPLE_RATE)

        yield from side_by_side(
            label, windows(pieces(), round(window * SAMPLE_RATE), round(hop * SAMPLE_RATE))
        )
        yield from faults

    def _answer(self, name: str, probabilities: np.ndarray, out_of_band: bool) -> Answer:
        return Answer(name, self.labels[probabilities.argmax()], probabilities, out_of_band=out_of_band)


def with_band_warning(answers: Iterable[Answer], warn: Callable[[str], None]) -> Iterator[Answer]:
    """The same answers. After the last, one warning covers all that are out of band."""
    first, count = "", 0
    for answer in answers:
        if answer.out_of_band:
            first, count = first or answer.path, count + 1
        yield answer
    if count:
        others = f" ({count} rows are)" if count > 1 else ""
        warn(
            f"This model was trained on wide-band speech, but {first} is telephone-band audio{others}. "
            "Expect worse answers than its score promises."
        )
