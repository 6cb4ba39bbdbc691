"""`ser predict` and `ser info`. They import none of Lightning, Hydra, wandb, scikit-learn or pandas."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from ser import modelfile
from ser.evaluation.summary import describe_data
from ser.model import Model, out_of_band_warning
from ser.spreadsheet import to_csv


def predict(arguments: Namespace) -> int:
    model = Model(arguments.model, arguments.allow, arguments.device)
    timeline = arguments.timeline
    answers = model.answers(arguments.audio, timeline, arguments.window, arguments.hop, arguments.channel)
    _write_row(model.columns(timeline))
    failed, narrow, first_narrow = 0, 0, ""
    for answer in answers:
        _write_row(model.cells(answer, timeline))
        if answer.error:
            failed += 1
            print(f"error: {answer.error}", file=sys.stderr)
        if answer.out_of_band:
            narrow, first_narrow = narrow + 1, first_narrow or answer.path
    if narrow:
        print(out_of_band_warning(first_narrow, narrow), file=sys.stderr)
    return int(failed > 0)


def _write_row(cells: Iterable[object]) -> None:
    sys.stdout.buffer.write(to_csv([cells]).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def info(arguments: Namespace) -> int:
    about = modelfile.read_info(arguments.model)
    data, scores = about["data"], about["scores"]
    band = "wide-band" if about["wide_band"] else "telephone-band"
    lines = {
        "labels": ", ".join(f"{label} ({data['labels'][label]} clips)" for label in about["labels"]),
        "method": f"{about['method']}, with the head {about['head']}",
        "trained on": f"{describe_data(data)}, {data['seconds'] / 60:.1f} minutes, {band}",
        "score": f"{scores['uar']:.1%} UAR, {scores['accuracy']:.1%} accuracy, over all held-out clips",
        "protocol": about["protocol"]["description"],
        "made by": f"ser {about['versions']['ser']}, run {about['run']}",
    }
    print("\n".join(f"{name:<11} {text}" for name, text in lines.items()))
    return 0
