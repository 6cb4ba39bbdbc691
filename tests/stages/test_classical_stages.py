"""Correlation selection, PCA and Fisher's discriminant."""

import numpy as np
import pytest
import torch
from sklearn import covariance, decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale
from support import training_rows

from ser.frames import Frames
from ser.stages.projection import PCA, Fisher
from ser.stages.selection import CorrelationSelection


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def fitted(stage, inputs, labels):
    stage.fit(inputs, training_rows(labels, tuple(map(str, labels.unique().tolist()))))
    return stage


def correlated_classes(counts, width):
    labels = torch.repeat_interleave(torch.tensor(counts))
    values = (
        normal(len(labels), width) @ normal(width, width, seed=1) + 2 * normal(len(counts), width)[labels]
    )
    return values * torch.logspace(-2, 2, width) + 5, labels


def assert_same_up_to_sign(ours, theirs):
    ours = ours.numpy()
    np.testing.assert_allclose(ours * np.sign((ours * theirs).sum(axis=0)), theirs, atol=1e-5)


@pytest.mark.parametrize("width", [8, 90])
def test_pca_agrees_with_scikit_learn(width):
    values, labels = correlated_classes([20, 20], width)
    for stage, size in ((PCA(4), 4), (PCA(variance=0.99), 0.99)):
        expected = decomposition.PCA(size, svd_solver="full").fit_transform(values.numpy())
        assert_same_up_to_sign(fitted(stage, values, labels)(values), expected)


@pytest.mark.parametrize(("width", "shrinkage"), [(8, 0.2), (90, 0.2), (8, None), (90, None)])
def test_fisher_agrees_with_scikit_learn(width, shrinkage):
    values, labels = correlated_classes([15] * 4, width)
    ours, scaled = fitted(Fisher(shrinkage=shrinkage), values, labels)(values), scale(values.numpy())
    if shrinkage is None:
        groups = scaled.reshape(4, 15, width)
        residuals = (groups - groups.mean(axis=1, keepdims=True)).reshape(60, width)
        shrinkage = covariance.ledoit_wolf_shrinkage(residuals)
    oracle = LinearDiscriminantAnalysis("eigen", shrinkage).fit(scaled, labels.numpy())
    expected = oracle.decision_function(scaled)
    means = torch.stack([ours[labels == label].mean(dim=0) for label in range(4)])
    scores = (-torch.cdist(ours, means).square() / 2).numpy()
    assert ours.shape == (60, 3)
    np.testing.assert_allclose(scores - scores[:, :1], expected - expected[:, :1], atol=1e-4)


def test_fishers_directions_come_in_scikit_learns_order():
    values, labels = correlated_classes([30] * 4, 5)
    ours = fitted(Fisher(2, shrinkage=0), values, labels)(values)
    expected = LinearDiscriminantAnalysis(n_components=2).fit_transform(values.numpy(), labels.numpy())
    np.testing.assert_allclose(abs(np.corrcoef(ours.T, expected.T).diagonal(2)), 1, atol=1e-6)


def test_fisher_does_not_favour_a_large_class():
    values, labels = correlated_classes([20] * 3, 4)
    repeated = torch.cat([torch.arange(60), torch.arange(20).repeat(9)])
    # Without shrinkage, the standardisation has no effect.
    plain = fitted(Fisher(shrinkage=0), values, labels)
    skewed = fitted(Fisher(shrinkage=0), values[repeated], labels[repeated])
    torch.testing.assert_close(plain.axes, skewed.axes, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize(
    "stage", [PCA(20), Fisher(20), Fisher(shrinkage=0), CorrelationSelection(shrinkage=0)]
)
@pytest.mark.parametrize(
    "values",
    [torch.ones(9, 4), normal(9, 1), normal(9, 1).repeat(1, 4), normal(3, 50), normal(9, 50)],
    ids=["constant", "one column", "copies", "a clip a class", "wide"],
)
def test_singular_data_gives_finite_outputs_that_survive_saving(stage, values):
    values = values.float()
    outputs = fitted(stage, values, torch.arange(len(values)) % 3)(values)
    assert outputs.isfinite().all()
    assert 1 <= outputs.shape[1] <= values.shape[1]
    loaded = type(stage)(**stage.settings)
    loaded.load_state_dict(stage.state_dict())
    assert torch.equal(loaded(values), outputs)


@pytest.mark.parametrize("make", [PCA, Fisher])
def test_frames_are_projected_as_rows_with_their_clips_labels(make):
    values, labels = correlated_classes([12, 18, 6], 5)
    frames = Frames(values, torch.full((6,), 6))
    outputs = fitted(make(2), frames, labels[::6])(frames)
    torch.testing.assert_close(outputs.values, fitted(make(2), values, labels)(values))


LABELS = torch.arange(400) % 2
SIGNAL, OTHER, ERROR = normal(400) + 2 * LABELS, normal(400, seed=1), normal(400, seed=2)


def kept(*columns, **settings):
    return fitted(CorrelationSelection(**settings), torch.stack(columns, dim=1), LABELS).columns.tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_partial_correlation_drops_the_weaker_of_a_clusters_pair_whatever_its_sign(sign):
    columns = sign * (SIGNAL + 0.7 * ERROR), OTHER, 100 * SIGNAL
    assert kept(*columns, spearman=1) == [1, 2]
    assert kept(*columns, spearman=1, distance=0.1) == [0, 1, 2]


def test_a_correlation_that_a_third_column_explains_is_not_partial():
    siblings = SIGNAL + 0.7 * ERROR, SIGNAL + 0.7 * OTHER
    assert len(kept(*siblings, partial=0.65, spearman=1)) == 1
    assert kept(*siblings, SIGNAL + 0.7 * normal(400, seed=3), partial=0.65, spearman=1) == [0, 1, 2]


def test_spearman_drops_a_monotonic_copy_that_is_not_linear_and_constants_go():
    columns = (4 * SIGNAL).exp(), SIGNAL, OTHER, torch.ones(400)
    assert kept(*columns) == [1, 2]
    assert kept(*columns, spearman=1) == [0, 1, 2]
