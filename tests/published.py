"""Small runs of the recipes whose scores take hours to measure, as the code that measured them gave them.

`python tests/published.py` makes them again, each with the code of its commit. Change a commit only after
measuring the scores of that recipe with it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from encoders import tiny_start_overrides, write_tiny_encoder
from support import QUICK, RATED, ROOT, annotated, predictions_of, voted, write_manifest

from ser.data.demo import Demo

EXPECTED = Path(__file__).with_suffix(".json")
ROBUSTNESS, TARGETS, RECORDS = "483b25b", "61201d4", "ec9ab01"
FILTERS = ["method.channels=9", "method.low=400", "method.epochs=2", "heads=[softmax]"]
CASES = {
    "auditory": (ROBUSTNESS, ["method=auditory"]),
    "auditory without speakers": ("42c6cd0", ["method=auditory", "augment=[]"]),
    "whisper": (ROBUSTNESS, ["method=whisper", "method.keep=2"]),
    "ratings": (TARGETS, ["method=whisper", "method.keep=2", RATED]),
    "votes": (TARGETS, ["method=whisper", "method.keep=2", "data.target=majority"]),
    "finetune": (TARGETS, ["method=finetune", "method.epochs=2"]),
    "stm_learned": (TARGETS, ["method=stm_learned", *FILTERS]),
    "cqt_learned": (TARGETS, ["method=cqt_learned", *FILTERS]),
    "best in int8": (RECORDS, ["method=best", "method.precision=int8"]),
    "best_fused": (RECORDS, ["method=best_fused"]),
    "adapt": (RECORDS, ["method=adapt"]),
}
# Hydra needs this on Python 3.14, which those commits did not know.
OLD_COMMAND = """
import argparse, sys
argparse._ActionsContainer._check_help = lambda *_: None
from ser.cli import main
sys.exit(main())
"""


def write_encoder(folder, width):
    """Its weights do not depend on how transformers draws its own."""
    write_tiny_encoder(folder, d_model=width, encoder_ffn_dim=width)
    weights, generator = safetensors.torch.load_file(folder / "model.safetensors"), torch.Generator()
    for number, (name, old) in enumerate(sorted(weights.items())):
        drawn = torch.randn(old.shape, generator=generator.manual_seed(number))
        weights[name] = drawn * (old[0].numel() ** -0.5 if old.ndim > 1 else 0.1) + ("norm.weight" in name)
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})


def arguments(case, folder):
    table = annotated(Demo(speakers=4, takes=3).clips().table[["path", "label", "speaker"]])
    table = table.drop(columns="speaker") if "without speakers" in case else table
    settings = [*CASES[case][1], *[voted(table)] * (case == "votes")]
    if case.startswith(("whisper", "ratings", "votes", "finetune", "best")):
        write_encoder(folder / "encoder", 256 if "int8" in case else 32)
        settings += [f"method.encoder={folder / 'encoder'}", "method.revision=null", "method.layers=null"]
    settings += tiny_start_overrides(folder / "start") if case == "adapt" else []
    data = ["data=manifest", f"data.path={write_manifest(folder / 'clips.csv', table)}", "protocol=holdout"]
    return ["train", *data, *QUICK, *settings, f"output_dir={folder / 'run'}"]


def outputs(folder):
    """The held-out clips' ratings, or the logarithms of their probabilities."""
    table = predictions_of(folder / "run").sort_values("path")
    ratings, shares = (table.filter(regex=pattern).to_numpy() for pattern in ("^predicted_", "^p_"))
    return ratings if ratings.size else np.log(shares + 1e-4)


def recorded(case):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        code = subprocess.check_output(["git", "archive", CASES[case][0], "ser", "conf"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=code, cwd=folder, check=True)
        subprocess.run([sys.executable, "-c", OLD_COMMAND, *arguments(case, folder)], cwd=folder, check=True)
        return outputs(folder).round(3).tolist()


if __name__ == "__main__":
    lines = (f"{json.dumps(case)}: {json.dumps(recorded(case))}" for case in CASES)
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
