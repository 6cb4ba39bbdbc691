"""A dev split: tuning, fusion and early stopping read it, and nothing trains on it or scores it."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from support import (
    QUICK,
    SIMPLE,
    predictions_of,
    probabilities,
    results_of,
    ser_command,
    train_on,
    training_rows,
)
from torch import nn

import ser
from ser.parts import Classes, Development, Inputs
from ser.training import train

SIDES = {"voice0": "train", "voice1": "train", "voice2": "dev", "voice3": "test"}


@pytest.fixture(scope="module")
def table(voices):
    return voices.assign(split=voices["speaker"].map(SIDES))


@pytest.mark.parametrize("name", ["dev", "val", "Valid", "validation", "DEVEL"])
def test_development_clips_are_neither_scored_nor_trained_on(table, tmp_path, name):
    train_on(table.replace({"split": {"dev": name}}), tmp_path / "with", *SIMPLE).succeeded()
    train_on(table[table["split"] != "dev"], tmp_path / "without", *SIMPLE).succeeded()
    found = predictions_of(tmp_path / "with")
    assert set(found["speaker"]) == {"voice3"}
    np.testing.assert_array_equal(probabilities(found), probabilities(predictions_of(tmp_path / "without")))


def test_they_cannot_stand_in_for_a_test(table, tmp_path, trained):
    train_on(table[table["split"] != "test"], tmp_path / "run", *SIMPLE).refused("never scored")
    out = ser_command("evaluate", trained / "model.safetensors", tmp_path / "run.csv").succeeded().out
    assert "on 32 clips" in out and "Left out 16 development clips" in out


def test_a_test_clips_copy_is_not_tuned_on_and_a_shared_speaker_is_said(table, tmp_path):
    copy = table[table["split"] == "test"][:1].assign(split="dev", speaker="voice2")
    leaky = table.replace({"speaker": {"voice2": "voice3"}})
    train_on(table.merge(copy, how="outer"), tmp_path / "copy", *SIMPLE).succeeded()
    train_on(leaky, tmp_path / "shared", *SIMPLE).succeeded()
    notes = " ".join(results_of(tmp_path / "copy")["data"]["notes"])
    assert "1 clips that copy" in notes and "16 development clips" in notes
    assert results_of(tmp_path / "shared")["protocol"]["shares_speakers"]


def test_tuning_goes_by_the_development_clips(table, tmp_path):
    """A single unit tells little apart, and so wins only where the development labels are all wrong."""
    rotated = dict(zip(names := sorted(set(table["label"])), np.roll(names, 1), strict=True))
    wrong = table.assign(label=table["label"].mask(table["split"] == "dev", table["label"].map(rotated)))
    tuned = [*SIMPLE[:-1], "heads=[rbfn]", "tune={head.rbfn.units:[1,20]}"]
    for name, own, expected in (("right", table, 20), ("wrong", wrong, 1)):
        train_on(own, tmp_path / name, *tuned).succeeded()
        assert results_of(tmp_path / name)["chosen"]["test"] == {"head.rbfn.units": expected}
    assert len(ser.load(tmp_path / "right" / "model.safetensors").trained_on.contents) == 48


def test_networks_in_a_branch_and_in_a_head_stop_on_them(table, tmp_path):
    settings = [*QUICK, "method=stm", "method.epochs=6", "heads=[mlp,softmax]", "head.mlp.epochs=5"]
    train_on(table, tmp_path / "run", *settings).succeeded()
    assert set(results_of(tmp_path / "run")["chosen"]["test"]) == {"cnn_epoch", "mlp_epoch"}
    assert b"development UAR" in (tmp_path / "run" / "report.html").read_bytes()


class Stop(Exception):
    pass


def fit_line(epochs, dev_labels=None, **context):
    """A classifier that starts out wrong, and slowly turns."""
    inputs, labels = torch.linspace(-1, 1, 8)[:, None], torch.arange(8) // 4
    network = nn.Linear(1, 2, bias=False)
    network.weight.data = torch.tensor([[0.5], [-0.5]])
    rows = training_rows(labels, ("a", "b"), **context)
    dev = dev_labels and Development(lambda: Inputs.of(inputs), Classes(dev_labels(labels), ("a", "b")))
    train(
        "line",
        network,
        inputs,
        rows,
        epochs=epochs,
        batch_size=8,
        optimiser=partial(torch.optim.SGD, lr=0.6),
        dev=dev,
    )
    return network.weight.detach(), rows.context


def test_the_best_epoch_is_kept_and_training_stops_after_it():
    weight, context = fit_line(12, lambda labels: 1 - labels)
    best = context.chosen["line_epoch"]
    assert context.curves["line_dev"] == [1] * best + [0] * 4 and len(context.curves["line"]) == best + 4
    assert torch.equal(weight, fit_line(best)[0])
    assert fit_line(12, lambda labels: labels)[1].chosen["line_epoch"] == 12


@pytest.mark.parametrize("stop_at", [3, None])
def test_a_resumed_training_remembers_its_best_epoch(tmp_path, stop_at):
    steps = iter(range(99))

    def on_step():
        if next(steps) == stop_at:
            raise Stop

    fit = partial(fit_line, 12, lambda labels: 1 - labels, checkpoints=tmp_path / "a", checkpoint_seconds=0)
    with pytest.raises(Stop) if stop_at else nullcontext():
        fit(on_step=on_step)
    (weight, context), (expected, whole) = fit(), fit_line(12, lambda labels: 1 - labels)
    assert torch.equal(weight, expected) and (context.curves, context.chosen) == (whole.curves, whole.chosen)
