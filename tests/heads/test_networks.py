"""The RBF networks, the MLP and the nearest-reference head, on vectors."""

import numpy as np
import pytest
import torch
from support import training_rows
from torch.nn import functional as F

from ser.heads.mlp import MLP
from ser.heads.nearest import NearestReference
from ser.heads.rbfn import RBFN, ClusteredRBF

HEADS = {"rbfn": RBFN, "mlp": MLP, "clustered": ClusteredRBF, "nearest": NearestReference}


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def fitted(head, inputs, labels):
    head.fit(inputs, training_rows(labels, tuple("abcdefg"[: int(labels.max()) + 1])))
    return head


def test_greedy_units_and_outputs_equal_a_brute_force_search():
    inputs, labels = noise(45, 5).double(), torch.tensor([0] * 25 + [1] * 15 + [2] * 5)
    head = fitted(RBFN(units=12), inputs, labels)

    points = ((inputs - inputs.mean(dim=0)) / inputs.std(dim=0, correction=0) / 5**0.5).numpy()
    answers = 2 ** -((np.linalg.norm(points[:, None] - points, axis=2) / 2.1) ** 2)
    root, targets = labels.bincount()[labels, None].numpy() ** -0.5, F.one_hot(labels).numpy()

    def outputs(units):
        design = np.column_stack([answers[:, units], np.ones(45)])
        return design @ np.linalg.lstsq(design * root, targets * root)[0]

    chosen = []
    for _ in range(12):
        errors = [np.square((outputs([*chosen, unit]) - targets) * root).sum() for unit in range(45)]
        chosen.append(int(np.argmin(errors)))
    np.testing.assert_allclose(head.centres, points[chosen], atol=1e-9)
    np.testing.assert_allclose(head(inputs) / 3, outputs(chosen), atol=1e-4)


def test_rbfn_stops_growing_once_the_training_clips_are_fitted():
    inputs, labels = noise(6, 4).repeat(3, 1), torch.arange(18) % 2
    head = fitted(RBFN(), inputs, labels)
    assert len(head.centres) <= 5
    torch.testing.assert_close(head(inputs) / 2, F.one_hot(labels).float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", HEADS)
def test_heads_learn_a_nonlinear_rule_on_unscaled_inputs(name):
    corners = noise(600, 2).sign()
    inputs = (corners + 0.2 * noise(600, 2, seed=1)) * torch.tensor([1e-3, 1e3]) + torch.tensor([1, -5e4])
    labels = (corners.prod(dim=1) > 0).long()
    probabilities = fitted(HEADS[name](), inputs[:200], labels[:200])(inputs[200:]).softmax(dim=1)
    assert torch.equal(probabilities.argmax(dim=1), labels[200:])
    assert probabilities.amax(dim=1).mean() > 0.7


@pytest.mark.parametrize(
    "head", [RBFN(units=3), MLP(epochs=5), ClusteredRBF(units=4), NearestReference(per_class=40)], ids=HEADS
)
def test_a_rare_class_is_not_suppressed(head):
    labels = (torch.arange(840) < 40).long()
    fitted(head, noise(840, 2) + labels[:, None], labels)
    # The best balanced rule recalls 0.76 of each class; one that follows the priors, 0.08 of the rare one.
    assert head(noise(1000, 2, seed=1) + 1).argmax(dim=1).float().mean() > 0.5


@pytest.mark.parametrize("name", HEADS)
def test_constant_inputs_give_finite_scores(name):
    head = fitted(HEADS[name](), torch.zeros(3, 4), torch.tensor([0, 1, 1]))
    assert head(torch.cat([torch.zeros(1, 4), 1e6 * noise(2, 4)])).isfinite().all()


def test_training_improves_the_clustered_network():
    inputs = noise(400, 3)
    labels = (inputs.prod(dim=1) > 0).long()
    before, after = (
        F.mse_loss(
            fitted(ClusteredRBF(units=8, epochs=epochs, batch_size=50), inputs, labels)(inputs) / 2,
            F.one_hot(labels).float(),
        )
        for epochs in (0, 20)
    )
    assert after < before


def test_nearest_reference_scores_are_distances_to_each_class():
    inputs, queries, labels = noise(30, 4), noise(9, 4, seed=1), torch.tensor([0] * 20 + [1] * 9 + [2])
    head = fitted(NearestReference(), inputs, labels)
    distances = torch.cdist(head.standardise(queries), head.standardise(inputs))
    expected = torch.stack([distances[:, labels == label].amin(dim=1) for label in range(3)], dim=1)
    torch.testing.assert_close(head(queries), -expected)


def test_references_are_capped_for_each_class():
    head = fitted(NearestReference(per_class=5), noise(30, 4), torch.tensor([0] * 20 + [1] * 9 + [2]))
    assert [len(references.unique(dim=0)) for references in head.references] == [5, 5, 1]
