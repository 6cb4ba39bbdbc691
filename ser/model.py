"""A saved model, applied to files and arrays of any length."""

import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from ser import SAMPLE_RATE, modelfile
from ser.audio import LONGEST_CLIP_SECONDS, Recording, TooLong, find_audio
from ser.devices import choose_device
from ser.errors import BadAudio, UserError
from ser.files import user_path
from ser.listening import has_speech, is_telephone_band, windows
from ser.threads import side_by_side

if TYPE_CHECKING:
    import pandas as pd

WINDOW_SECONDS = 3.0  # about an utterance, which is what models are trained on
SHORTEST_WINDOW_SECONDS = 0.5


class Answer(NamedTuple):
    """For a recording or a window of it. Without `probabilities` (labels,), it is silence or an `error`."""

    path: str
    probabilities: np.ndarray | None = None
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

        answers = list(self.answers(inputs, timeline, window, hop, channel))
        if narrow := [answer.path for answer in answers if answer.out_of_band]:
            warnings.warn(out_of_band_warning(narrow[0], len(narrow)), stacklevel=2)
        columns = self.columns(timeline)
        table = pd.DataFrame([self.cells(answer, timeline) for answer in answers], columns=columns)
        return table.astype({name: float for name in columns if name not in ("path", "prediction", "error")})

    def columns(self, timeline: bool) -> list[str]:
        return [
            "path",
            *["start", "end"] * timeline,
            "prediction",
            *(f"p_{name}" for name in self.labels),
            "error",
        ]

    def cells(self, answer: Answer, timeline: bool) -> list[Any]:
        verdict: list[Any] = [None] * (1 + len(self.labels))
        if answer.probabilities is not None:
            verdict = [self.labels[answer.probabilities.argmax()], *answer.probabilities.tolist()]
        return [answer.path, *[answer.start, answer.end] * timeline, *verdict, answer.error]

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

    def _whole(self, name: str, recording: Recording) -> Answer:
        try:
            return self._hear(name, recording.read().wave())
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
        return Answer(name, total / heard, out_of_band=narrow > heard / 2)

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
            answer = self._hear(name, wave) if has_speech(wave) else Answer(name)
            return answer._replace(start=start / SAMPLE_RATE, end=(start + len(wave)) / SAMPLE_RATE)

        yield from side_by_side(
            label, windows(pieces(), round(window * SAMPLE_RATE), round(hop * SAMPLE_RATE))
        )
        yield from faults

    @torch.no_grad()
    def _hear(self, name: str, wave: np.ndarray) -> Answer:
        waves = torch.tensor(wave, device=self.device)[None]
        scores = self.pipeline(waves, torch.tensor([len(wave)], device=self.device))[0]
        probabilities = (scores / self.info["temperature"]).softmax(dim=0).cpu().numpy()
        if not np.isfinite(probabilities).all():
            return Answer(name, error=f"{name} gives scores that are not finite")
        return Answer(name, probabilities, out_of_band=self.info["wide_band"] and is_telephone_band(wave))


def out_of_band_warning(first: str, count: int) -> str:
    return (
        f"This model was trained on wide-band speech, but {first} is telephone-band audio"
        f"{f' ({count} rows are)' if count > 1 else ''}. Expect worse answers than its score promises."
    )


def named_recordings(inputs: Any, channel: int | None = None) -> Iterator[tuple[str, Recording]]:
    """Files, folders and (array, sample rate) pairs, each with the name that its rows get."""

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Real)

    single = isinstance(inputs, str | os.PathLike) or is_pair(inputs) or not isinstance(inputs, Iterable)
    for number, item in enumerate([inputs] if single else inputs):
        if isinstance(item, Recording):
            yield str(item.source), item
        elif is_pair(item):
            yield f"<array {number}>", Recording((item[0], item[1]), channel)
        elif not isinstance(item, str | os.PathLike):
            raise UserError(
                f"Input {number} is not a path. Give an array with its sample rate: (array, 16000)."
            )
        else:
            path = user_path(item)
            files = find_audio(path) if path.is_dir() else iter(())
            if (first := next(files, None)) is None:
                yield os.fspath(item), Recording(path, channel)
            else:
                yield from ((str(file), Recording(file, channel)) for file in chain([first], files))
