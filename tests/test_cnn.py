import pytest
import torch

from ser.errors import UserError
from ser.parts import TrainingRows
from ser.stages.cnn import CNN
from ser.stages.convolution import PooledConvolution


def maps(counts, shape, seed, contrast=1.5):
    labels = torch.repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), *shape, generator=torch.Generator().manual_seed(seed))
    return noise + contrast * labels[:, None, None], labels


@pytest.mark.parametrize("shape", [(97, 8), (12, 30), (3, 2), (1, 9)])
def test_it_learns_maps_of_any_shape(shape):
    (inputs, labels), (queries, truth) = maps([33, 32], shape, seed=0), maps([50, 50], shape, seed=1)
    cnn, rows = CNN(epochs=12), TrainingRows(labels, ("a", "b"))
    cnn.fit(inputs, rows)
    assert cnn(queries).shape == (100, 50)
    assert (cnn.logits(cnn(queries)).argmax(dim=1) == truth).float().mean() > 0.85
    assert len(rows.curves["cnn"]) == 12 and rows.curves["cnn"][-1] < rows.curves["cnn"][0] / 2


def test_a_rare_class_is_weighted_up():
    (inputs, labels), (queries, truth) = maps([1059, 38], (1, 1), seed=0), maps([200, 200], (1, 1), seed=1)
    cnn = CNN(epochs=3)
    cnn.fit(inputs, TrainingRows(labels, ("anger", "fear")))
    # The best rule for equal classes recalls 77% of each; the one for these counts, 7% of fear.
    assert (cnn.logits(cnn(queries)).argmax(dim=1)[truth == 1] == 1).float().mean() > 0.6


def test_a_checkpoint_that_slurm_left_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "sweep"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another fold's weights")
    inputs, labels = maps([4, 4], (8, 8), seed=0)
    CNN(epochs=2).fit(inputs, rows := TrainingRows(labels, ("a", "b")))
    assert len(rows.curves["cnn"]) == 2


def test_divergence_is_reported():
    inputs, labels = maps([20, 20], (8, 8), seed=0)
    with pytest.raises(UserError, match="learning_rate"):
        CNN(epochs=5, learning_rate=1e20).fit(inputs, TrainingRows(labels, ("a", "b")))


@pytest.mark.parametrize("shape", [(97, 8), (2, 3)])
@pytest.mark.parametrize("ties", [False, True])
def test_the_fused_first_layer_equals_its_definition(shape, ties):
    generator, layer = torch.manual_seed(0), PooledConvolution(1, 32, 5)
    inputs = torch.randn(5, 1, *shape, generator=generator)
    if ties:  # whole numbers, so that both paths see the same ones
        inputs = inputs.round()
        layer.weight.data = (5 * layer.weight.data).round()
    fused, defined = layer(inputs), layer.definition(inputs)
    assert "Fused" in fused.grad_fn.name()
    torch.testing.assert_close(fused, defined)
    arriving = torch.randn(fused.shape, generator=generator)
    gradients = [torch.autograd.grad(output, layer.weight, arriving)[0] for output in (fused, defined)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)
