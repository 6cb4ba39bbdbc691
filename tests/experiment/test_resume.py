"""A run that is killed, or finds the disk full, goes on to the predictions of an undisturbed one."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from itertools import count

import pytest
import torch
from support import QUICK, ROOT, ser_command, stored, training_rows, write_manifest
from torch import nn

from ser.features import SpectroTemporalModulation
from ser.heads.mlp import MLP
from ser.parts import Stage
from ser.stages.cnn import CNN
from ser.stages.learned import LearnedFrontEnd

LABELS = torch.arange(8) % 2


class Stop(Exception):
    pass


class WithGlobalDropout(Stage):
    def fit(self, inputs, rows):
        from ser.training import train

        torch.manual_seed(rows.seed)
        self.network = nn.Sequential(nn.Dropout(), nn.Linear(inputs.shape[1], 2))
        adam = partial(torch.optim.Adam, lr=0.1)
        train("own", self.network, inputs, rows, epochs=4, batch_size=4, optimiser=adam)


def noise(*shape, seed=0):
    return torch.randn(len(LABELS), *shape, generator=torch.Generator().manual_seed(seed))


def cnn():
    return CNN(filters=4, epochs=4, batch_size=4)


def learned():
    return LearnedFrontEnd(
        SpectroTemporalModulation(low=400, channels=2, rates=(64.0,), trainable=True), cnn()
    )


def fit(parts, folder, stop_at=None, checkpoint_seconds=0):
    """Fits (part, inputs) pairs as one fold would. Gives their tensors, the curves and the steps taken."""
    steps = count()

    def on_step():
        if next(steps) == stop_at:
            raise Stop

    rows = training_rows(
        LABELS, ("a", "b"), checkpoints=folder, checkpoint_seconds=checkpoint_seconds, on_step=on_step
    )
    fitted = [make() for make, _ in parts]
    for part, (_, inputs) in zip(fitted, parts, strict=True):
        part.fit(inputs, rows)
    return [part.state_dict() for part in fitted], rows.context.curves, next(steps)


@pytest.mark.parametrize(
    "parts",
    [
        [(partial(MLP, epochs=4, batch_size=4), noise(3))],
        [(WithGlobalDropout, noise(3))],
        [(learned, stored(noise(320)))],
        [(cnn, noise(8, 8)), (cnn, noise(8, 8, seed=1))],
    ],
    ids=["mlp", "own", "learned", "two of one name"],
)
def test_a_fit_goes_on_exactly_from_its_last_epoch(parts, tmp_path):
    *undisturbed, steps = fit(parts, None)
    with pytest.raises(Stop):
        fit(parts, tmp_path, stop_at=steps - 3)
    *resumed, steps = fit(parts, tmp_path)
    assert steps == 4
    torch.testing.assert_close(resumed, undisturbed, rtol=0, atol=0)


def test_a_short_fit_writes_nothing_and_a_damaged_checkpoint_is_ignored(tmp_path):
    parts = [(cnn, noise(8, 8))]
    expected = fit(parts, tmp_path, checkpoint_seconds=3600)
    assert not list(tmp_path.iterdir())
    fit(parts, tmp_path)
    (checkpoint,) = tmp_path.iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:999])
    torch.testing.assert_close(fit(parts, tmp_path), expected, rtol=0, atol=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_lightning_does_not_turn_a_signal_into_an_exit(number):
    before = {each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGINT, number)}
    rows = training_rows(LABELS, ("a", "b"), on_step=partial(signal.raise_signal, number))
    try:
        with pytest.raises(BaseException) as raised:
            cnn().fit(noise(8, 8), rows)
    finally:
        signal.signal(number, before[number])
        signal.signal(signal.SIGINT, signal.default_int_handler)
    assert raised.type is KeyboardInterrupt


def files_in(folder):
    return {path.relative_to(folder): path for path in folder.rglob("*")}


def test_kills_and_a_full_disk_change_no_prediction_and_leave_no_litter(voices, tmp_path, monkeypatch):
    clips = write_manifest(tmp_path / "clips.csv", voices[voices["speaker"] < "voice2"][::2])
    small = [
        "method=stm_wide",
        "method.epochs=3",
        "method.use=[modulation]",
        "heads=[softmax]",
        "trainer.checkpoint_seconds=0",
    ]
    command = ["data=manifest", f"data.path={clips}", *QUICK, *small]

    def train(name):
        monkeypatch.setenv("SER_CACHE", str(tmp_path / name / "cache"))
        return ser_command("train", *command, f"output_dir={tmp_path / name / 'run'}").succeeded()

    train("calm")
    disturbances = [
        ["*/cache/features/*", 5],
        100_000,  # enough for features, but not for a checkpoint
        ["*/fold_0/*.ckpt", 3],
        ["*/fold_1/result", 1],
        ["*/run/model.safetensors", 1],
    ]
    (temporary := tmp_path / "temporary").mkdir()
    places = {"SER_CACHE": tmp_path / "rough" / "cache", "TMPDIR": temporary, "PYTHONPATH": ROOT}
    script = [sys.executable, ROOT / "tests" / "disturbed.py", json.dumps(disturbances)]
    done = subprocess.run(
        [*script, *command, f"output_dir={tmp_path / 'rough' / 'run'}"],
        env=os.environ | places | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout.splitlines()[-1]) == [-9, 1, -9, -9, -9], done.stderr
    assert "error: Cannot write" in done.stderr and "File too large" in done.stderr
    assert "Traceback" not in done.stderr and "after epoch 2 of 3" in done.stderr
    assert not (tmp_path / "rough" / "run" / "results.json").exists()

    assert "after epoch 3 of 3" in train("rough").err
    calm, rough = files_in(tmp_path / "calm"), files_in(tmp_path / "rough")
    assert rough.keys() == calm.keys()
    assert not [path for path in temporary.iterdir() if not path.name.startswith("torchinductor")]
    predictions = [(tmp_path / name / "run" / "predictions.csv").read_bytes() for name in ("calm", "rough")]
    assert predictions[0] == predictions[1]
