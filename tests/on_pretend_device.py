"""Trains, saves and predicts on the pretend device: `python on_pretend_device.py FOLDER METHOD[+TARGET]...`.

It prints JSON: each method's fault, or how far its probabilities are from the same model's on the CPU.
"""

import json
import sys
import traceback
from pathlib import Path

import pretend_device
from encoders import tiny_encoder_overrides, tiny_start_overrides
from support import RATED, annotated, outputs_of, predictions_of, train_on, voted

import ser
from ser.cli.config import compose
from ser.data.demo import Demo


def attempt(folder, case):
    method, _, target = case.partition("+")
    known, table = compose([f"method={method}"])["method"], annotated(Demo(takes=1).clips().table.iloc[:, :4])
    settings = [f"method={method}", "logger=none", "trainer=gpu", "protocol.folds=2", "augment=[]"]
    settings += ["method.epochs=2"] * ("epochs" in known) + ["data.emotions=[happiness,sadness]"]
    settings += [RATED] * ("ratings" in target) + [voted(table)] * ("votes" in target)
    settings += ["heads=[linear,mlp,rbfn]"] * ("heads" in target)
    if "dev" in target:
        table["split"] = table["speaker"].map({"voice2": "dev", "voice3": "test"}).fillna("train")
    if "filter_learning_rate" in known:
        settings += ["method.channels=4", "method.low=400"]
    if "encoder" in known:
        settings += [*tiny_encoder_overrides(folder / "encoder"), *["method.keep=2"] * ("keep" in known)]
    settings += tiny_start_overrides(folder / "start") if "start" in known else []
    train_on(table, folder / case, *settings).succeeded()
    clips = list(predictions_of(folder / case)["path"][:2])
    there, here = (
        outputs_of(ser.load(folder / case / "model.safetensors", device=each), clips)
        for each in ("gpu", "cpu")
    )
    return float(abs(there - here).max())


if __name__ == "__main__":
    pretend_device.install()
    outcomes = {}
    for method in sys.argv[2:]:
        try:
            before = pretend_device.COUNTS.total()
            outcomes[method] = attempt(Path(sys.argv[1]), method)
            assert pretend_device.COUNTS.total() > before + 100
        except Exception:
            outcomes[method] = traceback.format_exc()
    print(json.dumps(outcomes))
