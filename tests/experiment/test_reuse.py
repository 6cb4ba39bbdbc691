"""A result is reused only if it is whole, and made by the same code. A model is saved only if it loads."""

import shutil

import pytest
import torch
from support import SIMPLE, predictions_of, results_of, ser_command, train_on
from torch import nn

import ser
from ser.errors import UserError
from ser.parts import Head, digests
from ser.pipeline.method import Method


@pytest.fixture
def edit(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "PACKAGE", shutil.copytree(digests.PACKAGE, tmp_path / "ser"))

    def append(module):
        with (digests.PACKAGE / module).open("a") as file:
            file.write("EDITED = True\n")

    return append


def test_a_runs_id_has_the_code_of_its_own_parts_alone(voices, tmp_path, edit):
    train_on(voices, tmp_path / "run", *SIMPLE).succeeded()
    edit("heads/svm.py")
    assert "already in" in train_on(voices, tmp_path / "run", *SIMPLE).succeeded().err
    edit("heads/gamma.py")
    train_on(voices, tmp_path / "run", *SIMPLE).refused("another run", "code")


def test_other_code_does_not_resume_into_these_folds(voices, tmp_path, edit, monkeypatch):
    fit = Method.fit

    def all_but_the_last(self, features, rows, heads):
        if len(set(rows.speakers)) == 4:
            raise UserError("pre-empted")
        return fit(self, features, rows, heads)

    monkeypatch.setattr(Method, "fit", all_but_the_last)
    train_on(voices, tmp_path / "run", *SIMPLE).refused("pre-empted")
    edit("experiment/crossvalidation.py")
    train_on(voices, tmp_path / "run", *SIMPLE).refused("another run")


def test_a_cut_model_is_made_again_and_an_edited_table_is_kept(voices, tmp_path):
    train_on(voices, run := tmp_path / "run", *SIMPLE).succeeded()
    (model := run / "model.safetensors").write_bytes(model.read_bytes()[:500])
    assert "is damaged" in train_on(voices, run, *SIMPLE).succeeded().err
    assert len(ser.load(model).labels) == 4
    (run / "predictions.csv").write_text("my notes")
    train_on(voices, run, *SIMPLE).refused("predictions.csv has changed")
    assert (run / "predictions.csv").read_text() == "my notes"


class LayersInFit(Head):
    def fit(self, inputs, rows):
        self.layer = nn.Linear(inputs.shape[1], len(rows.classes))

    def forward(self, inputs):
        return self.layer(inputs)


class ForgetsItsMeans(Head):
    means = torch.zeros(4, 1)

    def fit(self, inputs, rows):
        self.means = torch.stack([inputs[rows.labels == label].mean(dim=0) for label in range(4)])

    def forward(self, inputs):
        return -(inputs[:, None] - self.means).square().sum(dim=2)


@pytest.mark.parametrize("head", [LayersInFit, ForgetsItsMeans])
def test_a_head_that_would_not_load_is_not_saved_but_keeps_its_scores(voices, tmp_path, head):
    own = ["heads=[own]", f"+head.own._target_={__name__}.{head.__name__}"]
    outcome = train_on(voices, run := tmp_path / "run", *SIMPLE, *own).refused("self.keep", "build()")
    assert "Saved" not in outcome.out and not (run / "model.safetensors").exists()
    assert len(predictions_of(run)) == 64 and "own" in results_of(run)["heads"]
    ser_command("compare", run).succeeded()
