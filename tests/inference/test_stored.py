"""Models and results of released formats still open, and give what they gave."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import outputs_of, ser_command

import ser
from ser.cli.config import Catalogue
from ser.evaluation.results import RESULTS_VERSION

STORED = Path(__file__).resolve().parents[1] / "stored"
MODELS = sorted(STORED.glob("v*/*.safetensors"))


def test_every_method_has_a_stored_model():
    assert set(Catalogue().files("method")) <= {path.stem for path in MODELS}, "run tests/store_models.py"


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_predicts_as_it_did(path, monkeypatch):
    monkeypatch.chdir(STORED)
    expected = json.loads(path.with_suffix(".json").read_text())
    # Wide enough for another processor's rounding to move a quantised feature.
    np.testing.assert_allclose(outputs_of(ser.load(path), "voices"), expected, atol=0.03)


def test_stored_results_of_every_version_are_compared():
    runs = sorted(STORED.glob("v*/run*"))
    out = ser_command("compare", *runs, "--no-report").succeeded().out
    assert len({run.parent for run in runs}) == RESULTS_VERSION
    assert all(words in out for words in ("(ser 0.1.0)", "(ser 0.3.0)", "linear", "CCC"))


def test_a_command_ends_quietly_and_loses_no_output(tmp_path):
    script = (
        "import sys, ser.cli; notes = open(sys.argv[1], 'w'); notes.write('kept');"
        "sys.exit(ser.cli.command(['predict', 'v2/whisper.safetensors', 'voices', 'absent.wav']))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "notes"], cwd=STORED, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"error: absent.wav does not exist\n")
    assert len(done.stdout.splitlines()) == 6 and (tmp_path / "notes").read_text() == "kept"
