"""Kernels say that they compile, and do so while the clips are read."""

import os
import subprocess
import sys
import threading

from support import QUICK, train_on

from ser.experiment import runner
from ser.features.cepstra import MFCCStatistics


def test_only_the_first_use_says_that_it_compiles(tmp_path):
    script = "import numpy, ser.kernels.quantisation as k; k.quantise(numpy.ones((1, 64), 'f'), 127)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, check=True
        ).stderr
        for _ in range(2)
    )
    assert first.count(b"Compiling") == 1 and not second


def test_a_new_feature_runs_before_the_clips_are_ready(voices, tmp_path, monkeypatch):
    has_run, forward, prepare, early = threading.Event(), MFCCStatistics.forward, runner.prepare, []
    monkeypatch.setenv("SER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(MFCCStatistics, "forward", lambda *given: has_run.set() or forward(*given))
    for name, patience in {"new": 30, "cached": 0.3}.items():
        has_run.clear()
        monkeypatch.setattr(
            runner,
            "prepare",
            lambda *given, patience=patience: early.append(has_run.wait(patience)) or prepare(*given),
        )
        train_on(voices, tmp_path / name, *QUICK, "method=mfcc_statistics", "heads=[gamma]").succeeded()
    assert early == [True, False]
