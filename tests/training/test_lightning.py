"""What a network on waveforms, or a user's own, gets from Lightning and its loaders."""

import gc
import os
import subprocess
import sys
import weakref
from functools import partial
from typing import ClassVar

import pytest
import pytorch_lightning as pl
import torch
from support import QUICK, ROOT, SIMPLE, ser_command, stored, train_on, training_rows
from torch import nn

from ser.parts import Inputs
from ser.training import train, trainer
from ser.training.loaders import Shuffled


class Level(nn.Linear):
    def forward(self, waves):
        return super().forward(waves.reduce("mean"))


class Watcher(pl.Callback):
    seen: ClassVar = []

    def on_train_batch_start(self, trainer, module, batch, number):
        self.seen.append((type(trainer.datamodule).__name__, len(batch[1])))


def test_batches_hold_clips_of_similar_length_and_each_clip_once():
    seconds = torch.rand(1000, generator=torch.Generator().manual_seed(0))
    first, second = (Shuffled(1000, 32, seconds=seconds).batches(epoch) for epoch in (0, 1))
    assert sorted(torch.cat(first).tolist()) == list(range(1000)) and not torch.equal(first[0], second[0])
    assert max(seconds[batch].max() - seconds[batch].min() for batch in first) < 0.25


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_read_the_waveforms_and_change_nothing(tmp_path):
    waves = stored([torch.full((20 + number,), number % 2 - 0.5) for number in range(12)]).inputs

    def read(rows):
        (tmp_path / f"{os.getpid()}").touch()
        return waves.read(rows)

    def weights(**settings):
        torch.manual_seed(0)
        rows, inputs = (
            training_rows(torch.arange(12) % 2, ("a", "b"), **settings),
            Inputs(read, waves.rows, waves.device, waves.seconds),
        )
        train(
            "own",
            network := Level(1, 2),
            inputs,
            rows,
            epochs=3,
            batch_size=4,
            optimiser=partial(torch.optim.SGD, lr=1),
        )
        return network.weight

    alone = weights(workers=0)
    assert len(list(tmp_path.iterdir())) == 1
    assert torch.equal(weights(workers=1), alone) and len(list(tmp_path.iterdir())) > 1


def test_accumulated_batches_equal_a_larger_one():
    inputs, labels = torch.randn(16, 3, generator=torch.Generator().manual_seed(0)), torch.arange(16) % 2

    def weights(batch_size, accumulated):
        torch.manual_seed(0)
        rows = training_rows(labels, ("a", "b"), accumulate_grad_batches=accumulated)
        settings = {
            "epochs": 5,
            "batch_size": batch_size,
            "optimiser": partial(torch.optim.SGD, lr=1),
            "one_cycle": True,
        }
        train("own", network := nn.Linear(3, 2), inputs, rows, **settings)
        return network.weight

    torch.testing.assert_close(weights(4, 2), weights(8, 1))


def test_a_users_callbacks_from_conf_trainer_see_every_batch_and_may_stop_and_save(voices, tmp_path):
    (tmp_path / "conf" / "trainer").mkdir(parents=True)
    (tmp_path / "conf" / "trainer" / "mine.yaml").write_text(
        "defaults: [cpu, _self_]\ncallbacks:\n"
        f"  watch: {{_target_: {__name__}.Watcher}}\n"
        "  stop: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: loss, "
        "min_delta: 99, patience: 2}\n"
        "  rates: {_target_: pytorch_lightning.callbacks.LearningRateMonitor}\n"
        "  save: {_target_: pytorch_lightning.callbacks.ModelCheckpoint}\n"
    )
    own = ["--config-dir", tmp_path / "conf", "trainer=mine", "logger=none", "protocol=holdout"]
    train_on(voices, tmp_path / "run", *own, "method=stm").succeeded()
    assert Watcher.seen == [("FitDataModule", 32)] * 2 * 3
    (checkpoint,) = (tmp_path / "run" / "lightning").rglob("*.ckpt")
    assert torch.load(checkpoint, weights_only=True)["epoch"] == 2
    ser_command("train", *own, "method=auditory").refused("trains no network")
    ser_command("train", *QUICK, "trainer.workers=2").refused("waveforms")


def test_a_method_without_a_network_imports_neither_lightning_nor_transformers(tmp_path):
    script = (
        "import sys; from ser.cli import main; status = main(sys.argv[1:]);"
        "sys.exit(status or str({'pytorch_lightning', 'transformers'} & set(sys.modules) or '') or 0)"
    )
    command = [sys.executable, "-c", script, "train", *SIMPLE, "data.takes=2", f"output_dir={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0 and "Device: CPU" in done.stderr, done.stderr


def test_large_inputs_of_finished_trainings_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(trainer, "LARGE_BYTES", 0)
    rows, held = training_rows(torch.arange(8) % 2, ("a", "b")), []
    gc.disable()
    try:
        for _ in range(2):
            held.append(weakref.ref(inputs := torch.ones(8, 4)))
            train("own", nn.Linear(4, 2), inputs, rows, epochs=1, batch_size=4, optimiser=torch.optim.Adam)
        assert held[0]() is None
    finally:
        gc.enable()
