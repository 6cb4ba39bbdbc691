"""A saved model, applied to files and arrays of any length."""

import copy
import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ser import SAMPLE_RATE, WINDOW_SECONDS
from ser.audio.listening import BANDS, band_of
from ser.errors import UserError, unknown
from ser.inference import modelfile
from ser.inference.answers import Answer, Division, Hear, with_band_warning
from ser.inference.ready import model_path
from ser.inference.segments import with_segments
from ser.support.devices import choose_device
from ser.support.files import user_path
from ser.support.spellings import matching
from ser.support.strings import python_strings

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """What `ser.load` returns. `pipeline` is the torch module; `info` says how it was trained and scored.

    It has either `labels` or `ratings`.
    """

    def __init__(self, path: str | os.PathLike, allow: Collection[str] = (), device: str = "cpu") -> None:
        allow = [allow] if isinstance(allow, str) else allow
        pipeline, self.info, self.trained_on = modelfile.read(model_path(path), allow)
        self.device = choose_device(device)
        self.pipeline = pipeline.to(self.device)
        self.labels, self.ratings = (
            ([], pipeline.labels) if self.info["target"] == "ratings" else (pipeline.labels, [])
        )
        self.outputs = list(range(len(pipeline.labels)))  # those of the pipeline that it answers with

    def among(self, labels: str | Sequence[str] | None) -> "Model":
        """The same model, choosing among these labels alone. Text may list them between commas."""
        if labels is None:
            return self
        if self.ratings:
            raise UserError("This model predicts ratings, so it has no labels to choose among.")
        given = [labels] if isinstance(labels, str) else list(map(str, labels))
        asked = [part for each in given for part in ([each] if each in self.labels else each.split(","))]
        names = matching(asked := [each for each in asked if each.strip()], self.labels)
        if strange := [label for label in asked if label not in names]:
            raise unknown("label", strange[0].strip(), self.labels)
        if len(set(names.values())) < 2:
            raise UserError(
                f"Name at least two labels to choose among, joined by commas: {','.join(self.labels)}"
            )
        limited = copy.copy(self)
        limited.labels = [label for label in self.labels if label in names.values()]
        limited.outputs = [self.outputs[self.labels.index(label)] for label in limited.labels]
        return limited

    def predict(
        self,
        inputs: Any,
        timeline: bool = False,
        window: float = WINDOW_SECONDS,
        hop: float | None = None,
        channel: int | str | None = None,
        utterances: bool = False,
        any_sound: bool = False,
        labels: str | Sequence[str] | None = None,
    ) -> "pd.DataFrame":
        """The table of `ser predict`, for one or many inputs.

        They are files, folders, manifests, bytes, file objects or (array, sample rate) pairs.
        With `timeline`, a row is a `window` of seconds, and one starts every `hop` (by default, `window`).
        With `utterances`, it is an utterance of one channel. `any_sound` labels what is not speech too.
        `labels` limits the choice.
        """
        model = self.among(labels)
        inputs, division = with_segments(
            inputs, Division(timeline, window, hop, channel, utterances, any_sound)
        )
        answers = list(_warning(model.answers(inputs, division)))
        rows = [model.cells(each, division.places) for each in answers]
        return _table(rows, model.columns(division.places))

    def embed(self, inputs: Any, **options: Any) -> "pd.DataFrame":
        """The table of `ser embed`: what the head sees, as `v0`, `v1`… It takes `predict`'s options."""
        import pandas as pd

        inputs, division = with_segments(inputs, Division(**options))
        answers = list(_warning(self.answers(inputs, division, self.vector)))
        places = [
            [each.path, *(getattr(each, name) for name in division.places), each.error] for each in answers
        ]
        table = _table(places, ["path", *division.places, "error"])
        vectors = pd.DataFrame(self.vectors(answers), columns=self.vector_columns)
        return pd.concat([table.iloc[:, :-1], vectors, table["error"]], axis=1)

    def export(self, path: str | os.PathLike) -> None:
        """Write it as one ONNX file, as `ser export` does."""
        from ser.inference.export import export

        export(self, user_path(path))

    def columns(self, places: Sequence[str]) -> list[str]:
        return [
            "path",
            *places,
            *(self.ratings or ["prediction", *(f"p_{each}" for each in self.labels)]),
            "error",
        ]

    def cells(self, answer: Answer, places: Sequence[str]) -> list[Any]:
        values = [None] * len(self.outputs) if answer.values is None else answer.values.tolist()
        said = [None if answer.values is None else self.labels[answer.values.argmax()]] if self.labels else []
        return [answer.path, *(getattr(answer, name) for name in places), *said, *values, answer.error]

    def answers(
        self, inputs: Any, division: Division | None = None, hear: Hear | None = None
    ) -> Iterator[Answer]:
        """`predict`, a row at a time, in constant memory."""
        division = division or Division()
        division = replace(division, any_sound=division.any_sound or not self.info["needs_speech"])
        return division.answers(hear or self.hear, inputs)

    @torch.no_grad()
    def hear(self, name: str, wave: np.ndarray) -> Answer:
        """The probabilities or ratings of one clip, (samples,) at 16 kHz, whatever it holds."""
        return self._answer(name, wave, self.finished(self.pipeline(*self._batch(wave)))[0])

    def finished(self, scores: torch.Tensor) -> torch.Tensor:
        """The pipeline's scores (clips, its labels) -> probabilities (clips, labels), or ratings."""
        return scores if self.ratings else (scores[:, self.outputs] / self.info["temperature"]).softmax(dim=1)

    @torch.no_grad()
    def vector(self, name: str, wave: np.ndarray) -> Answer:
        """As `hear`, with the clip's embedding."""
        return self._answer(name, wave, self.pipeline.embed(*self._batch(wave))[0].float())

    @cached_property
    def vector_columns(self) -> list[str]:
        with torch.no_grad():
            width = self.pipeline.embed(*self._batch(np.zeros(SAMPLE_RATE // 2, np.float32))).shape[1]
        return [f"v{number}" for number in range(width)]

    def vectors(self, answers: Sequence[Answer]) -> np.ndarray:
        """(answers, width) of `vector`'s answers, with NaN for those that have none."""
        matrix = np.full((len(answers), len(self.vector_columns)), np.nan, np.float32)
        for row, answer in zip(matrix, answers, strict=True):
            row[:] = np.nan if answer.values is None else answer.values
        return matrix

    def _batch(self, wave: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.tensor(wave, device=self.device)[None], torch.tensor([len(wave)], device=self.device)

    def _answer(self, name: str, wave: np.ndarray, outputs: torch.Tensor) -> Answer:
        if not np.isfinite(values := outputs.cpu().numpy()).all():
            return Answer(name, error=f"{name} gives scores that are not finite")
        only = next((band for band in BANDS if self.info[band]), None)
        own = only and band_of(wave)
        return Answer(name, values, strange_band=None if own == only else own)


def _warning(answers: Iterator[Answer]) -> Iterator[Answer]:
    return with_band_warning(answers, lambda note: warnings.warn(note, stacklevel=4))


@python_strings()
def _table(rows: list[list[Any]], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(rows, columns=columns)
    numbers = table.columns.drop(["path", "prediction", "error"], errors="ignore")
    return table.astype({name: "Int64" if name == "channel" else float for name in numbers})
