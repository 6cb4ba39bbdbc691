from functools import partial
from itertools import count

import pytest
import torch
from support import training_rows

from ser.errors import UserError
from ser.stages import fused_cnn
from ser.stages.cnn import CNN


def maps(counts, shape, seed, contrast=1.5):
    labels = torch.repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), *shape, generator=torch.Generator().manual_seed(seed))
    return noise + contrast * labels[:, None, None], labels


@pytest.mark.parametrize("shape", [(97, 8), (12, 30), (3, 2), (1, 9)])
def test_it_learns_maps_of_any_shape(shape):
    (inputs, labels), (queries, truth) = maps([33, 32], shape, seed=0), maps([50, 50], shape, seed=1)
    cnn, rows = CNN(epochs=12), training_rows(labels, ("a", "b"))
    cnn.fit(inputs, rows)
    assert cnn(queries).shape == (100, 50)
    assert (cnn.logits(cnn(queries)).argmax(dim=1) == truth).float().mean() > 0.85
    assert (
        len(rows.context.curves["cnn"]) == 12
        and rows.context.curves["cnn"][-1] < rows.context.curves["cnn"][0] / 2
    )


def test_a_rare_class_is_weighted_up():
    (inputs, labels), (queries, truth) = maps([1059, 38], (1, 1), seed=0), maps([200, 200], (1, 1), seed=1)
    cnn = CNN(epochs=3)
    cnn.fit(inputs, training_rows(labels, ("anger", "fear")))
    # The best rule for equal classes recalls 77% of each; the one for these counts, 7% of fear.
    assert (cnn.logits(cnn(queries)).argmax(dim=1)[truth == 1] == 1).float().mean() > 0.6


def test_a_checkpoint_that_slurm_left_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "sweep"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another fold's weights")
    inputs, labels = maps([4, 4], (8, 8), seed=0)
    CNN(epochs=2).fit(inputs, rows := training_rows(labels, ("a", "b")))
    assert len(rows.context.curves["cnn"]) == 2


def test_divergence_is_reported():
    inputs, labels = maps([20, 20], (8, 8), seed=0)
    with pytest.raises(UserError, match="learning_rate"):
        CNN(epochs=5, learning_rate=1e20).fit(inputs, training_rows(labels, ("a", "b")))


@pytest.mark.parametrize(
    ("shape", "filters", "batch"), [((97, 8), 32, 4), ((4, 4), 32, 40), ((7, 23), 64, 2)]
)
def test_fused_training_equals_autograd_and_adamw(shape, filters, batch, monkeypatch):
    inputs, labels = maps([3 * batch // 2, batch, 1], shape, seed=0)
    inputs[:2] = 0  # as at the logarithm's floor, where all four values of a pool are tied

    def trained():
        cnn = CNN(filters, 40, 9, epochs=3, batch_size=batch, weight_decay=0.5)
        cnn.optimiser = partial(cnn.optimiser, eps=1e-2)  # so that a gradient's size counts, and not its sign
        cnn.fit(inputs, rows := training_rows(labels, ("a", "b", "c")))
        return cnn.state_dict(), rows.context.curves["cnn"]

    fused, fused_curve = trained()
    monkeypatch.setattr(fused_cnn, "suits", lambda *_: False)
    defined, curve = trained()
    assert fused_curve == pytest.approx(curve, rel=1e-5)
    torch.testing.assert_close(fused, defined, rtol=1e-5, atol=3e-6)
    assert not torch.equal(fused["encoder.0.weight"], defined["encoder.0.weight"]), "one path ran twice"


def test_fused_training_goes_on_exactly_from_a_checkpoint(tmp_path):
    inputs, labels = maps([20, 20], (8, 8), seed=0)
    whole, resumed, calls = CNN(epochs=5), CNN(epochs=5), count()
    whole.fit(inputs, training_rows(labels, ("a", "b")))

    def fail_in_the_fourth_epoch():
        if next(calls) == 3:
            raise TimeoutError

    rows = partial(training_rows, labels, ("a", "b"), checkpoints=tmp_path, checkpoint_seconds=0)
    with pytest.raises(TimeoutError):
        CNN(epochs=5).fit(inputs, rows(on_step=fail_in_the_fourth_epoch))
    resumed.fit(inputs, rows(on_step=fail_in_the_fourth_epoch))
    assert next(calls) == 6
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_subclass_trains_and_predicts_with_its_own_layers():
    class Smooth(CNN):
        def build(self):
            super().build()
            self.encoder[2] = torch.nn.Sigmoid()

    inputs, labels = maps([10, 10], (8, 8), seed=0)
    smooth, plain = (training_rows(labels, ("a", "b")) for _ in range(2))
    (cnn := Smooth(epochs=1)).fit(inputs, smooth)
    CNN(epochs=1).fit(inputs, plain)
    assert smooth.context.curves["cnn"] != pytest.approx(plain.context.curves["cnn"], rel=1e-4)
    with torch.no_grad():
        assert torch.equal(cnn.eval()(inputs), cnn.encoder(inputs.double()[:, None]))


def test_fused_prediction_equals_the_layers_whatever_the_batch():
    inputs, labels = maps([20, 20], (97, 8), seed=0)
    cnn = CNN(epochs=1)
    cnn.fit(inputs, training_rows(labels, ("a", "b")))
    defined = cnn.eval()(inputs)
    with torch.no_grad():
        fused = cnn(inputs)
        torch.testing.assert_close(fused, defined, rtol=0, atol=1e-5)
        torch.testing.assert_close(fused[3:4], cnn(inputs[3:4]), rtol=0, atol=1e-13)
    assert not torch.equal(fused, defined)


@pytest.mark.parametrize(
    "trainer", [{"precision": "bf16-mixed"}, {"gradient_clip_val": 1e-3}, {"accumulate_grad_batches": 2}]
)
def test_trainer_settings_take_effect(trainer):
    inputs, labels = maps([20, 20], (8, 8), seed=0)
    plain, changed = (training_rows(labels, ("a", "b"), **settings) for settings in ({}, trainer))
    for rows in (plain, changed):
        CNN(epochs=8).fit(inputs, rows)
    assert changed.context.curves["cnn"][-1] < changed.context.curves["cnn"][0] / 2
    assert changed.context.curves["cnn"] != pytest.approx(plain.context.curves["cnn"], rel=1e-4)


def test_a_fitted_network_is_differentiable():
    inputs, labels = maps([4, 4], (8, 8), seed=0)
    cnn = CNN(epochs=1)
    cnn.fit(inputs, training_rows(labels, ("a", "b")))
    assert torch.autograd.gradcheck(cnn.eval(), inputs[:1].double().requires_grad_(), fast_mode=True)


def test_fused_training_takes_every_step_of_a_long_epoch(monkeypatch):
    inputs, labels = maps([41, 40], (4, 4), seed=0)
    steps, call = [], fused_cnn.FusedSteps.__call__
    monkeypatch.setattr(
        fused_cnn.FusedSteps, "__call__", lambda self, rows: steps.append(rows) or call(self, rows)
    )
    CNN(epochs=1, batch_size=4).fit(inputs, training_rows(labels, ("a", "b")))
    assert list(map(len, steps)) == [16, 4] and len(torch.cat(steps).unique()) == 80
