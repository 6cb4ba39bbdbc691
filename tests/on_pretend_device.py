"""Trains, saves and predicts on the pretend device: `python on_pretend_device.py FOLDER METHOD...`.

It prints JSON: each method's fault, or how far its probabilities are from the same model's on the CPU.
"""

import json
import sys
import traceback
from pathlib import Path

import pretend_device
from encoders import tiny_encoder_overrides
from support import predictions_of, probabilities, ser_command

import ser
from ser.cli.config import compose


def attempt(folder, method):
    known = compose([f"method={method}"])["method"]
    settings = [
        f"method={method}",
        "logger=none",
        "trainer=gpu",
        "data.takes=1",
        "protocol.folds=2",
        "augment=[]",
    ]
    settings += ["method.epochs=2"] * ("epochs" in known) + ["data.emotions=[happiness,sadness]"]
    if "filter_learning_rate" in known:
        settings += ["method.channels=4", "method.low=400"]
    if "encoder" in known:
        settings += [*tiny_encoder_overrides(folder / "encoder"), *["method.keep=2"] * ("keep" in known)]
    before = pretend_device.COUNTS.total()
    ser_command("train", *settings, f"output_dir={folder / method}").succeeded()
    clips = list(predictions_of(folder / method)["path"][:2])
    there, here = (
        ser.load(folder / method / "model.safetensors", device=each).predict(clips) for each in ("gpu", "cpu")
    )
    assert pretend_device.COUNTS.total() > before + 100
    return float(abs(probabilities(there) - probabilities(here)).max())


if __name__ == "__main__":
    pretend_device.install()
    outcomes = {}
    for method in sys.argv[2:]:
        try:
            outcomes[method] = attempt(Path(sys.argv[1]), method)
        except Exception:
            outcomes[method] = traceback.format_exc()
    print(json.dumps(outcomes))
