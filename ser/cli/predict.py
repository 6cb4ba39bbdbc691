"""`ser predict` and `ser embed`. They import none of Lightning, Hydra, wandb, scikit-learn or pandas."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import fields

from ser.errors import UserError
from ser.inference import vectors
from ser.inference.answers import NO_SPEECH, Answer, Division, with_band_warning
from ser.inference.model import Model
from ser.support.files import refuse_anothers, writing_whole
from ser.support.spreadsheet import to_csv


def predict(arguments: Namespace) -> int:
    model, division, faults = _model(arguments).among(arguments.labels), _division(arguments), set[str]()
    answers = model.answers(arguments.audio, division)
    _write_row(model.columns(division.places))
    for answer in _complaining(answers, faults):
        _write_row(model.cells(answer, division.places))
    return _status(faults, model, division)


def embed(arguments: Namespace) -> int:
    if (output := arguments.output) is not None:
        if (suffix := output.suffix.lower()) not in vectors.SIGNATURES:
            raise UserError(f"Cannot write vectors to {output}. End its name with .parquet or .csv.")
        refuse_anothers(output, vectors.SIGNATURES[suffix], "Choose another name with -o.")
    model, division, faults = _model(arguments), _division(arguments), set[str]()
    answers = _complaining(model.answers(arguments.audio, division, model.vector), faults)
    if output is None:
        vectors.write_csv(sys.stdout.buffer, model, division.places, answers)
        sys.stdout.buffer.flush()
    else:
        with writing_whole(output) as draft, draft.open("wb") as file:
            write = vectors.write_csv if suffix == ".csv" else vectors.write_parquet
            write(file, model, division.places, answers)
        print(output)
    return _status(faults, model, division)


def _model(arguments: Namespace) -> Model:
    return Model(arguments.model, arguments.allow, arguments.device)


def _division(arguments: Namespace) -> Division:
    return Division(**{field.name: getattr(arguments, field.name) for field in fields(Division)})


def _complaining(answers: Iterable[Answer], faults: set[str]) -> Iterator[Answer]:
    """The same answers. Their errors are printed, and their kinds go into `faults`."""
    for answer in with_band_warning(answers, _complain):
        yield answer
        if answer.error:
            faults.add(NO_SPEECH if answer.error.endswith(NO_SPEECH) else "other")
            _complain(f"error: {answer.error}")


def _status(faults: set[str], model: Model, division: Division) -> int:
    if NO_SPEECH in faults and model.info["needs_speech"] and not division.any_sound:
        _complain("To label sound without speech too, add --any-sound.")
    return int(bool(faults))


def _complain(message: str) -> None:
    print(message, file=sys.stderr)


def _write_row(cells: Iterable[object]) -> None:
    sys.stdout.buffer.write(to_csv([cells]).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
