import copy

import pytest
import torch

from ser.errors import UserError
from ser.parts import TrainingRows
from ser.stages.cnn import CNN
from ser.stages.convolution import Encoder, block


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


@pytest.mark.parametrize(("shape", "filters"), [((97, 8), 32), ((4, 4), 32), ((7, 23), 64)])
@pytest.mark.parametrize("flat", [False, True])
def test_the_fused_blocks_equal_their_definition(shape, filters, flat):
    torch.manual_seed(0)
    fused = Encoder(*block(1, filters, 5), *block(filters, filters, 3))
    for norm in (fused[1], fused[4]):
        norm.weight.data.normal_()
        norm.bias.data.normal_()
    defined, inputs = copy.deepcopy(fused).double(), torch.randn(5, 1, *shape)
    if flat:  # as at the logarithm's floor, where all four values of a pool are tied
        inputs[:2] = 0
    outputs = fused(inputs), defined.definition(inputs.double())
    assert "Fused" in outputs[0].grad_fn.name()
    arriving = torch.randn(outputs[0].shape)
    for output in outputs:
        output.backward(arriving.to(output.dtype))

    def state(network, output):
        return [output, *network.buffers(), *(parameter.grad for parameter in network.parameters())]

    for actual, expected in zip(state(fused, outputs[0]), state(defined, outputs[1]), strict=True):
        torch.testing.assert_close(
            actual.double(), expected.double(), rtol=0, atol=2e-5 * expected.abs().max().item()
        )
    with torch.no_grad():
        predicted = defined.eval()(inputs.double())
        torch.testing.assert_close(predicted, defined.definition(inputs.double()), rtol=0, atol=1e-4)
        assert torch.equal(predicted[3:4], defined(inputs[3:4].double()))


def test_a_fitted_network_is_differentiable():
    inputs, labels = maps([4, 4], (8, 8), seed=0)
    cnn = CNN(epochs=1)
    cnn.fit(inputs, TrainingRows(labels, ("a", "b")))
    assert torch.autograd.gradcheck(cnn, inputs[:1].double().requires_grad_(), fast_mode=True)
