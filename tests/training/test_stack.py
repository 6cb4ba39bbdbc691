"""The folds' small networks, trained as one."""

from functools import partial
from itertools import count

import pytest
import torch
from support import QUICK, predictions_of, probabilities, train_on, training_rows

from ser.experiment import crossvalidation
from ser.heads.mlp import MLP
from ser.heads.rbfn import ClusteredRBF
from ser.stages.cnn import CNN
from ser.support.lockstep import in_lockstep
from ser.training import train_together, trainer
from ser.training.stack import Stack

SIZES = [(37, 3), (43, 3), (64, 3), (50, 2), (9, 3)]  # clips and classes: the last two cannot join the others
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def cnn():
    part = CNN(filters=4, hidden=8, outputs=5, epochs=3, batch_size=10)
    part.optimiser = partial(part.optimiser, eps=1e-3)  # so that rounding cannot turn a tiny gradient round
    return part


def folds(shape, device="cpu"):
    for number, (clips, classes) in enumerate(SIZES):
        labels = torch.arange(clips) % classes
        noise = torch.randn(clips, *shape, generator=torch.Generator().manual_seed(number))
        yield (noise + number + labels.view(-1, *[1] * len(shape))).to(device), labels.to(device)


def fitted(make, data, stacked, **settings):
    def fit(number, stack):
        (inputs, labels), part = data[number], make()
        own = (
            {"checkpoints": settings["checkpoints"] / str(number) / "own"}
            if "checkpoints" in settings
            else {}
        )
        rows = training_rows(labels, tuple("abc")[: labels.max() + 1], stack=stack, **settings | own)
        part.fit(inputs, rows)
        return part.state_dict(), rows.context.curves

    if not stacked:
        return {number: fit(number, None) for number in range(len(data))}
    return dict(in_lockstep(fit, range(len(data)), train_together))


@pytest.fixture
def trainings(monkeypatch):
    """The number of members in each call of `Trainer.fit`."""
    sizes, fit = [], trainer._fit
    monkeypatch.setattr(trainer, "_fit", lambda *given: sizes.append(len(given[1])) or fit(*given))
    return sizes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("make", "shape", "settings"),
    [
        (cnn, (12, 8), {}),
        (cnn, (5, 3), {"gradient_clip_val": 0.3}),
        (partial(MLP, epochs=3, batch_size=10), (6,), {}),
        (partial(ClusteredRBF, units=4, epochs=3, batch_size=10), (6,), {}),
    ],
    ids=["cnn", "clipped", "mlp", "rbf"],
)
def test_a_stack_equals_separate_fits(make, shape, settings, device, trainings):
    data = list(folds(shape, device))
    stacked = fitted(make, data, True, **settings)
    assert trainings == [3, 1, 1]
    tolerance = 1e-4 if device == "cpu" else 2e-2  # cuDNN multiplies in TF32
    torch.testing.assert_close(stacked, fitted(make, data, False, **settings), rtol=tolerance, atol=tolerance)


def test_no_member_sees_anothers_clips_or_statistics():
    data = list(folds((12, 8)))[:3]
    first = fitted(cnn, data, True)
    data[1] = (5 * data[1][0].flip(0) - 9, data[1][1])
    second = fitted(cnn, data, True)
    torch.testing.assert_close([first[0], first[2]], [second[0], second[2]], rtol=0, atol=0)
    assert first[1][1] != second[1][1]


def test_a_stack_goes_on_exactly_from_its_checkpoint(tmp_path):
    data, steps = list(folds((12, 8)))[:3], count()

    def fail_in_the_last_epoch():  # when the smallest member has finished
        if next(steps) == 17:
            raise TimeoutError

    settings = {"checkpoints": tmp_path, "checkpoint_seconds": 0, "on_step": fail_in_the_last_epoch}
    with pytest.raises(TimeoutError):
        fitted(cnn, data, True, **settings)
    torch.testing.assert_close(fitted(cnn, data, True, **settings), fitted(cnn, data, True), rtol=0, atol=0)
    assert next(steps) == 18 + 7 and torch.is_grad_enabled()


def test_a_stack_that_is_too_large_for_the_memory_is_halved(trainings, monkeypatch):
    data, step = list(folds((12, 8)))[:3], Stack.training_step

    def greedy(self, batch):
        loss = step(self, batch)
        if len(self.plans) > 2:
            raise torch.OutOfMemoryError
        return loss

    monkeypatch.setattr(Stack, "training_step", greedy)
    halved = fitted(cnn, data, True)
    assert trainings == [3, 1, 2]
    torch.testing.assert_close(halved, fitted(cnn, data, False), rtol=1e-4, atol=1e-4)


def test_a_whole_run_is_one_training_and_scores_the_same(voices, tmp_path, trainings, monkeypatch):
    settings = [*QUICK, "method=mfcc_statistics", "heads=[mlp]", "head.mlp.epochs=5"]
    train_on(voices, tmp_path / "apart", *settings).succeeded()
    monkeypatch.setattr(crossvalidation, "stacks_folds", lambda device: True)
    train_on(voices, tmp_path / "stacked", *settings).succeeded()
    assert trainings == [1] * 5 + [5]
    apart, stacked = (probabilities(predictions_of(tmp_path / name)) for name in ("apart", "stacked"))
    assert stacked == pytest.approx(apart, abs=1e-4)
