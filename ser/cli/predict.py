"""`ser predict`. It imports none of Lightning, Hydra, wandb, scikit-learn or pandas."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from ser.inference.model import Model, with_band_warning
from ser.support.spreadsheet import to_csv


def predict(arguments: Namespace) -> int:
    model = Model(arguments.model, arguments.allow, arguments.device)
    timeline = arguments.timeline
    answers = model.answers(arguments.audio, timeline, arguments.window, arguments.hop, arguments.channel)
    _write_row(model.columns(timeline))
    failed = False
    for answer in with_band_warning(answers, _complain):
        _write_row(model.cells(answer, timeline))
        if answer.error:
            failed = True
            _complain(f"error: {answer.error}")
    return int(failed)


def _complain(message: str) -> None:
    print(message, file=sys.stderr)


def _write_row(cells: Iterable[object]) -> None:
    sys.stdout.buffer.write(to_csv([cells]).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
