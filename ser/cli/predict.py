"""`ser predict` and `ser embed`. They import none of Lightning, Hydra, wandb, scikit-learn or pandas."""

import os
import re
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ser import SAMPLE_RATE
from ser.audio.live import LiveStream
from ser.audio.recording import Recording
from ser.cli.output import refuse_replacing, writing
from ser.errors import UserError, unknown
from ser.inference import vectors
from ser.inference.answers import NO_SPEECH, Answer, Division, with_band_warning
from ser.inference.model import Model
from ser.inference.segments import is_manifest, with_segments
from ser.support.spreadsheet import to_csv

LABELLED = rb"\Apath,(?:channel,)?(?:start,end,)?prediction,\"?p_[^\n]*,error\n"
MANIFEST_SETTINGS = ("data.columns", "data.root")


def predict(arguments: Namespace) -> int:
    if (output := arguments.output) is not None and output.suffix.lower() != ".csv":
        raise UserError(f"Cannot write predictions to {output}. End its name with .csv.")
    inputs, division = _inputs(arguments)
    model, faults = _model(arguments).among(arguments.labels), set[str]()
    header = model.columns(division.places)
    refuse_replacing(arguments, LABELLED + rb"|\A" + re.escape(_row(header)))
    with writing(arguments, _complaining(model.answers(inputs, division), faults)) as (file, answers):
        file.write(_row(header))
        file.flush()
        for answer in answers:
            file.write(_row(model.cells(answer, division.places)))
            file.flush()
    return _status(faults, model, division)


def embed(arguments: Namespace) -> int:
    suffix = ".csv" if (output := arguments.output) is None else output.suffix.lower()
    if suffix not in vectors.SIGNATURES:
        raise UserError(f"Cannot write vectors to {output}. End its name with .parquet or .csv.")
    refuse_replacing(arguments, vectors.SIGNATURES[suffix])
    inputs, division = _inputs(arguments)
    model, faults = _model(arguments), set[str]()
    heard = _complaining(model.answers(inputs, division, model.vector), faults)
    with writing(arguments, heard) as (file, answers):
        (vectors.write_csv if suffix == ".csv" else vectors.write_parquet)(
            file, model, division.places, answers
        )
    return _status(faults, model, division)


def _model(arguments: Namespace) -> Model:
    model = Model(arguments.model, arguments.allow, arguments.device)
    if arguments.stream is not None:  # or the first utterance would wait for the encoder and the kernels
        model.hear("", np.zeros(SAMPLE_RATE // 2, np.float32))
        _end_at_interrupt(arguments.stream)
    return model


def _end_at_interrupt(stream: LiveStream) -> None:
    def end(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.write(2, b"Finishing the sound that has arrived. Ctrl-C again stops at once.\n")
        stream.end()

    signal.signal(signal.SIGINT, end)


def _inputs(arguments: Namespace) -> tuple[Iterable[Any], Division]:
    options = ("timeline", "window", "hop", "channel", "utterances", "any_sound")
    division = Division(**{name: getattr(arguments, name) for name in options})
    settings = [w for w in arguments.audio if re.match(r"data(\.\w+)?=", w) and not os.path.exists(w)]  # noqa: PTH110
    words = [word for word in arguments.audio if word not in settings]
    if settings and not any(map(is_manifest, words)):
        raise UserError(f"{settings[0]} is a setting of a manifest. Name the files or folders themselves.")

    def meant(word: str) -> Any:
        if word == "-":
            return sys.stdin.buffer if arguments.stream is None else Recording(arguments.stream)
        return _manifest(word, settings) if settings and is_manifest(word) else word

    return with_segments(list(map(meant, words)), division)


def _manifest(path: str, settings: list[str]) -> object:
    from ser.cli.building import data_parts
    from ser.cli.config import compose

    for key in (each.partition("=")[0] for each in settings):
        if key not in MANIFEST_SETTINGS:
            raise unknown("setting for prediction called", key, MANIFEST_SETTINGS)
    return data_parts(compose(["data=manifest", f"data.path={path}", *settings])["data"])[0]


def _complaining(answers: Iterable[Answer], faults: set[str]) -> Iterator[Answer]:
    """The same answers. Their errors are printed, and their kinds go into `faults`."""
    for answer in with_band_warning(answers, _complain):
        yield answer
        if answer.error:
            faults.add(NO_SPEECH if answer.error.endswith(NO_SPEECH) else "other")
            _complain(f"error: {answer.error}{_place(answer)}")


def _place(answer: Answer) -> str:
    places = {name: getattr(answer, name) for name in ("channel", "start", "end")}
    known = ", ".join(f"{name} {value:g}" for name, value in places.items() if value is not None)
    return known and f" ({known})"


def _status(faults: set[str], model: Model, division: Division) -> int:
    if NO_SPEECH in faults and model.info["needs_speech"] and not division.any_sound:
        _complain("To label sound without speech too, add --any-sound.")
    return int(bool(faults))


def _complain(message: str) -> None:
    print(message, file=sys.stderr)


def _row(cells: Iterable[object]) -> bytes:
    return to_csv([cells]).encode(errors="surrogateescape")
