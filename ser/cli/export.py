"""`ser export`."""

from argparse import Namespace

from ser.inference import export as exporting
from ser.inference.model import Model
from ser.support.files import user_path


def export(arguments: Namespace) -> int:
    model, path = Model(arguments.model, arguments.allow).among(arguments.labels), user_path(arguments.output)
    difference = exporting.export(model, path)
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB, within {difference:.1%} of the model on trial sounds")
    return 0
