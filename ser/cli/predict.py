"""`ser predict`. It imports none of Lightning, Hydra, wandb, scikit-learn or pandas."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from ser.inference.model import NO_SPEECH, Model, place_columns, with_band_warning
from ser.support.spreadsheet import to_csv


def predict(arguments: Namespace) -> int:
    model = Model(arguments.model, arguments.allow, arguments.device)
    options = ("timeline", "window", "hop", "channel", "utterances", "any_sound")
    answers = model.answers(arguments.audio, **{name: getattr(arguments, name) for name in options})
    places = place_columns(arguments.timeline, arguments.utterances)
    _write_row(model.columns(places))
    failed = speechless = False
    for answer in with_band_warning(answers, _complain):
        _write_row(model.cells(answer, places))
        if answer.error:
            failed, speechless = True, speechless or answer.error.endswith(NO_SPEECH)
            _complain(f"error: {answer.error}")
    if speechless and model.info["needs_speech"] and not arguments.any_sound:
        _complain("To label sound without speech too, add --any-sound.")
    return int(failed)


def _complain(message: str) -> None:
    print(message, file=sys.stderr)


def _write_row(cells: Iterable[object]) -> None:
    sys.stdout.buffer.write(to_csv([cells]).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
