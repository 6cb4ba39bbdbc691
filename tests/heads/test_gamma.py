"""The gamma heads against the paper's steps, done bit by bit with exact fractions."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from support import training_rows

from ser.heads import gamma
from ser.heads.ecoc import BayesECOC, TreeECOC, dense_code
from ser.heads.gamma import Gamma, GammaECOC
from ser.support import distances

LEVELS = 4
SHEMO = [1059, 38, 201, 1028, 449, 225]


def johnson_moebius(value, bits):
    return [0] * (bits - value) + [1] * value


def gamma_operator(x, y, theta):
    alpha = [a - b + 1 for a, b in zip(x, y, strict=True)]
    u_beta = sum(int(a % 2 + a % 2 >= 2) for a in alpha)
    return int(len(x) - u_beta <= theta)


def matching_features(pattern, query, theta):
    # Shifted and widened, so that a query outside the training range has a code too.
    codes = ([johnson_moebius(value + 2, LEVELS + 4) for value in row] for row in (pattern, query))
    return sum(gamma_operator(x, y, theta) for x, y in zip(*codes, strict=True))


def literal_gamma(patterns, groups, query, exact_match):
    """Steps 5 to 11. Each group is a list of lists of pattern indices, and scores the mean of their means."""
    equal = [u for u, pattern in enumerate(patterns) if matching_features(pattern, query, 0) == len(query)]
    if exact_match and len(equal) == 1:
        return next(i for i, group in enumerate(groups) if any(equal[0] in part for part in group))
    for theta in range(LEVELS):
        matches = [matching_features(pattern, query, theta) for pattern in patterns]
        scores = [
            sum(Fraction(sum(matches[u] for u in part), len(part)) for part in group) / len(group)
            for group in groups
        ]
        if scores.count(max(scores)) == 1:
            break
    return scores.index(max(scores))


def small_problem(seed, classes):
    """So few patterns and levels that ties, repeats and exact matches are common."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), random.choice([1, 2, 3, 6], classes))
    patterns = random.integers(LEVELS, size=(len(labels), 3))
    patterns[0], patterns[-1] = 0, LEVELS - 1
    queries = np.concatenate([random.integers(-2, LEVELS + 2, size=(25, 3)), patterns])
    members = [np.flatnonzero(labels == label).tolist() for label in range(classes)]
    return patterns, labels, queries, members


def fitted(head, inputs, labels):
    labels = torch.as_tensor(labels)
    head.fit(
        torch.as_tensor(inputs).float(), training_rows(labels, tuple(map(str, labels.unique().tolist())))
    )
    return head


@pytest.mark.parametrize("exact_match", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_gamma_follows_the_paper(seed, exact_match):
    patterns, labels, queries, members = small_problem(seed, classes=2 + seed % 3)
    head = fitted(Gamma(LEVELS, exact_match), 0.3 * patterns - 7, labels)
    expected = [literal_gamma(patterns, [[m] for m in members], query, exact_match) for query in queries]
    assert head(torch.tensor(0.3 * queries - 7)).argmax(dim=1).tolist() == expected


@pytest.mark.parametrize("exact_match", [False, True])
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_ecoc_column_follows_the_paper(seed, pooled, exact_match):
    patterns, labels, queries, members = small_problem(seed, classes=3 + seed % 2)
    head = fitted(GammaECOC(LEVELS, exact_match, pooled), patterns, labels)
    columns = []
    for column in head.code.T.tolist():
        sides = [[m for m, bit in zip(members, column, strict=True) if bit == side] for side in (0, 1)]
        sides = [[[u for part in side for u in part]] for side in sides] if pooled else sides
        columns.append([literal_gamma(patterns, sides, query, exact_match) for query in queries])
    bits = torch.tensor(columns).T.bool()
    assert torch.equal(head.margins(torch.tensor(queries).float()) > 0, bits)
    hamming = (bits[:, None] != head.code).sum(dim=2)
    chosen = head(torch.tensor(queries).float()).argmax(dim=1, keepdim=True)
    assert torch.equal(hamming.gather(1, chosen)[:, 0], hamming.amin(dim=1))


@pytest.mark.parametrize(
    ("classes", "columns"), [(2, 1), (4, 7), (5, 15), (6, 26), (7, 29), (8, 30), (40, 54)]
)
def test_codes_are_dense_and_distinct(classes, columns):
    code = dense_code(classes)
    assert code.shape == (classes, columns)
    partitions = {frozenset([tuple(column), tuple(not bit for bit in column)]) for column in code.T.tolist()}
    assert len(partitions) == columns
    assert code.any(dim=0).all() and (~code).any(dim=0).all()
    assert min((a != b).sum() for a, b in combinations(code, 2)) >= columns / 3


def imbalanced(counts, seed):
    labels = torch.repeat_interleave(torch.tensor(counts))
    centres = 0.45 * torch.randn(len(counts), 52, generator=torch.Generator().manual_seed(0))
    return centres[labels] + torch.randn(
        len(labels), 52, generator=torch.Generator().manual_seed(seed)
    ), labels


def test_rare_classes_survive_unless_pooled():
    inputs, labels = imbalanced([300] * 6, seed=2)

    def recall_of_fear(head):
        predicted = fitted(head, *imbalanced(SHEMO, seed=1))(inputs).argmax(dim=1)
        return (predicted[labels == 1] == 1).float().mean()

    assert recall_of_fear(GammaECOC()) > 0.7
    assert recall_of_fear(BayesECOC()) > 0.7
    assert recall_of_fear(GammaECOC(pooled=True)) < 0.4


def test_the_balanced_full_code_equals_plain_gamma():
    training, (queries, _) = imbalanced([41, 17, 29, 53], seed=1), imbalanced([50] * 4, seed=2)
    plain, coded = (fitted(head, *training)(queries).argmax(dim=1) for head in (Gamma(), GammaECOC()))
    assert torch.equal(plain, coded)


@pytest.mark.parametrize("make", [Gamma, GammaECOC, lambda: GammaECOC(3, exact_match=True, pooled=True)])
def test_scores_survive_small_pieces_double_precision_counts_and_saving(make, monkeypatch):
    training, (queries, _) = imbalanced([90, 17, 29, 53], seed=1), imbalanced([50] * 4, seed=2)
    head = fitted(make(), *training)
    expected = head(queries)
    monkeypatch.setattr(distances, "CPU_PIECE", 1)
    monkeypatch.setattr(gamma, "EXACT_IN_FLOAT32", 0)
    loaded = make()
    loaded.load_state_dict(head.state_dict())
    for other in (fitted(make(), *training), loaded):
        assert other.memory.matching.dtype == torch.float64
        torch.testing.assert_close(other(queries), expected, atol=1e-12, rtol=0)


def test_counts_too_large_for_single_precision_stay_exact():
    state = fitted(Gamma(2), [[0], [1], [0], [1]], [0, 0, 1, 1]).state_dict()
    state["memory.below"] = torch.tensor([[[0, 0], [2**25, 2**25 + 1], [2**26, 2**26]]]).double()
    head = Gamma(2)
    head.load_state_dict(state)
    assert head(torch.tensor([[0.0], [1.0]])).argmax(dim=1).tolist() == [1, 0]


def test_tree_and_bayes_columns_match_scikit_learn():
    (inputs, labels), (queries, _) = imbalanced([40, 12, 25, 30], seed=1), imbalanced([20] * 4, seed=2)
    weights = training_rows(labels, tuple("abcd")).weights.numpy()
    trees, bayes = (fitted(head, inputs, labels) for head in (TreeECOC(), BayesECOC()))
    for column, sides in enumerate(trees.code[labels].T.numpy()):
        tree = DecisionTreeClassifier(random_state=0).fit(inputs.numpy(), sides, weights)
        assert np.array_equal(trees.margins(queries)[:, column] > 0, tree.predict(queries.numpy()))
        oracle = GaussianNB().fit(inputs.double().numpy(), sides, weights).predict_proba(queries.numpy())
        np.testing.assert_allclose(bayes.margins(queries)[:, column], oracle[:, 1] - oracle[:, 0], atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("make", [Gamma, GammaECOC, TreeECOC, BayesECOC, lambda: GammaECOC(exact_match=True)])
def test_gpu_equals_cpu(make):
    (inputs, labels), (queries, _) = imbalanced(SHEMO, seed=1), imbalanced([20] * 6, seed=2)
    on_gpu = fitted(make(), inputs.cuda(), labels.cuda())(queries.cuda())
    torch.testing.assert_close(on_gpu.cpu(), fitted(make(), inputs, labels)(queries))
