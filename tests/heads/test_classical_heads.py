"""The SVM, SVM-then-tree, linear and threshold heads."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support import training_rows

from ser.errors import UserError
from ser.features.spectral import Spectral
from ser.heads import svm
from ser.heads.linear import Linear
from ser.heads.svm import SVM, SVMTree
from ser.heads.threshold import Threshold

NAMES = ("anger", "neutral", "sadness", "fear")
CASES = [(head, classes) for head in (SVM, SVMTree, Linear) for classes in (2, 4)] + [(Threshold, 2)]
every_head = pytest.mark.parametrize(("make", "classes"), CASES)


def blobs(counts, width=6, gap=2.0, seed=0):
    """Gaussian classes whose columns differ widely in scale and offset."""
    labels = torch.repeat_interleave(torch.tensor(counts))
    values = torch.randn(len(labels), width, generator=torch.Generator().manual_seed(seed))
    values += gap * torch.eye(len(counts), width)[labels]
    return (values + 10) * torch.logspace(-3, 3, width), training_rows(labels, NAMES[: len(counts)])


def fitted(head, inputs, rows):
    head.fit(inputs, rows)
    return head


def recalls(head, inputs, rows):
    right = head(inputs).argmax(dim=1) == rows.labels
    return rows.labels[right].bincount(minlength=len(rows.classes)) / rows.counts


@every_head
def test_heads_learn_unscaled_classes_without_global_randomness_and_survive_saving(make, classes):
    states = torch.get_rng_state(), np.random.get_state()
    head = fitted(make(), *blobs([40] * classes, gap=4))
    assert torch.equal(torch.get_rng_state(), states[0])
    np.testing.assert_equal(np.random.get_state(), states[1])
    inputs, rows = blobs([50] * classes, gap=4, seed=1)
    assert recalls(head, inputs, rows).min() > 0.85
    loaded = make(**head.settings)
    loaded.load_state_dict(head.state_dict())
    assert torch.equal(loaded(inputs), head(inputs))
    torch.testing.assert_close(head(inputs[7:8]), head(inputs)[7:8], atol=1e-4, rtol=1e-4)


@every_head
@pytest.mark.parametrize("gap", [0, 2])
def test_confidence_is_near_accuracy(make, classes, gap):
    head = fitted(make(), *blobs([100] * classes, gap=gap))
    inputs, rows = blobs([300] * classes, gap=gap, seed=1)
    confidence = head(inputs).softmax(dim=1).amax(dim=1).mean()
    assert abs(confidence - recalls(head, inputs, rows).mean()) < 0.15


@every_head
@pytest.mark.parametrize(("first", "others", "width"), [(1, 9, 3), (1, 1, 1), (1, 1, 40), (5, 5, 300)])
@pytest.mark.parametrize("constant", [False, True])
def test_awkward_training_rows_give_finite_scores(make, classes, first, others, width, constant):
    inputs, rows = blobs([first] + [others] * (classes - 1), width)
    scores = fitted(make(), torch.ones_like(inputs) if constant else inputs, rows)(inputs)
    assert scores.shape == (len(inputs), classes)
    assert scores.isfinite().all()


@pytest.mark.parametrize("make", [SVM, SVMTree, Linear])
def test_balancing_rescues_a_rare_class(make):
    train, test = blobs([400, 20], width=2, gap=1), blobs([300, 300], width=2, gap=1, seed=1)
    balanced, plain = (recalls(fitted(make(balanced=flag), *train), *test)[1] for flag in (True, False))
    assert balanced > plain + 0.3


@pytest.mark.gpu
@every_head
def test_the_gpu_agrees_with_the_cpu(make, classes):
    inputs, rows = blobs([30] * classes)
    on_gpu = fitted(make(), inputs.cuda(), training_rows(rows.labels.cuda(), rows.classes))(inputs.cuda())
    torch.testing.assert_close(on_gpu.cpu(), fitted(make(), inputs, rows)(inputs), atol=1e-2, rtol=1e-2)


@pytest.fixture(params=["synthetic", pytest.param("real", marks=pytest.mark.corpus)])
def problem(request):
    """Training inputs, their rows and queries. Real ones are half-seconds of speech, in classes by clip."""
    if request.param == "synthetic":
        return *blobs([50, 20, 35, 10]), blobs([30] * 4, seed=1)[0]
    pieces = [clip.unfold(0, 8000, 4000) for clip in request.getfixturevalue("real_speech")]
    labels = torch.repeat_interleave(torch.tensor([*map(len, pieces)])) % 4
    inputs = Spectral()(torch.cat(pieces))
    return inputs[::2], training_rows(labels[::2], NAMES), inputs[1::2]


def standardised(inputs, queries):
    scaler = StandardScaler().fit(inputs.double().numpy())
    return scaler.transform(inputs.double().numpy()), scaler.transform(queries.double().numpy())


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("most_precomputed", [0, 5000])
def test_the_stored_svm_agrees_with_scikit_learn(problem, kernel, most_precomputed, monkeypatch):
    monkeypatch.setattr(svm, "MOST_PRECOMPUTED", most_precomputed)
    inputs, rows, queries = problem
    head = fitted(SVM(c=3, gamma=0.5, kernel=kernel), inputs, rows)
    train, test = (values * (0.5 / inputs.shape[1]) ** 0.5 for values in standardised(inputs, queries))
    oracle = SVC(C=3, kernel=kernel, gamma=1, class_weight="balanced", decision_function_shape="ovo")
    oracle.fit(train, rows.labels.numpy())
    np.testing.assert_allclose(head.margins(queries), oracle.decision_function(test), atol=0.02)
    best, predicted = head(queries).max(dim=1)
    unbeaten = (best > 0.02 * head.factor).numpy()
    assert unbeaten.mean() > 0.8
    np.testing.assert_array_equal(predicted[unbeaten], oracle.predict(test)[unbeaten])


@pytest.mark.parametrize("neutral", ["neutral", "absent", None])
@pytest.mark.parametrize("min_leaf", [1, 6])
def test_the_stored_cascade_agrees_with_scikit_learn(problem, neutral, min_leaf):
    inputs, rows, queries = problem
    labels = rows.labels.numpy()
    emotional = labels != (1 if neutral == "neutral" else -1)
    tree = DecisionTreeClassifier(min_samples_leaf=min_leaf, random_state=rows.seed)
    weights = rows.select(torch.from_numpy(np.flatnonzero(emotional))).weights
    expected = tree.fit(inputs[emotional], labels[emotional], weights.numpy()).predict(queries)
    if neutral == "neutral":
        train, test = standardised(inputs, queries)
        expected[SVC(gamma="auto").fit(train, ~emotional, rows.weights.numpy()).predict(test)] = 1
    head = fitted(SVMTree(neutral, min_leaf=min_leaf), inputs, rows)
    np.testing.assert_array_equal(head(queries).argmax(dim=1), expected)


def test_copies_of_unlearnable_clips_do_not_make_the_tree_sure():
    inputs, rows = blobs([41] * 3, gap=0)
    clips = len(inputs)
    doubled = training_rows(
        rows.labels.repeat(2),
        rows.classes,
        origins=(*range(clips),) * 2,
        distortions=("",) * clips + ("noise",) * clips,
    )
    alone = fitted(SVMTree(None), inputs, rows).doubt.item()
    assert alone > 0.8
    assert fitted(SVMTree(None), inputs.repeat(2, 1), doubled).doubt.item() == pytest.approx(alone, abs=0.02)


@pytest.mark.parametrize("width", [6, 36])
def test_linear_is_scikit_learns_ridge_at_the_best_leave_one_out_penalty(width):
    inputs, rows = blobs([14, 6, 10], width)
    queries = blobs([5] * 3, width, seed=1)[0]
    train, test = standardised(inputs, queries)
    targets, shares = np.eye(3)[rows.labels], rows.weights.double().numpy() / 30
    variance = (shares @ (train - shares @ train) ** 2).sum()
    penalties = np.logspace(2, -4, 25) * variance
    errors = np.zeros(25)
    for clip in range(30):
        rest = np.arange(30) != clip
        ridges = Ridge(penalties.repeat(3)).fit(train[rest], np.tile(targets[rest], 25), shares[rest])
        errors += shares[clip] * ((ridges.predict(train[[clip]]).reshape(25, 3) - targets[clip]) ** 2).sum(1)
    assert 0 < errors.argmin() < 24
    for head, penalty in ((Linear(), penalties[errors.argmin()]), (Linear(0.003), 0.003 * variance)):
        expected = Ridge(penalty).fit(train, targets, shares).predict(test)
        scores = fitted(head, inputs, rows)(queries).numpy()
        np.testing.assert_allclose(scores / scores.sum(axis=1, keepdims=True), expected, atol=1e-4)


def test_linear_keeps_a_stages_weighting_when_told_to():
    inputs, rows = blobs([60, 60], gap=4)  # the classes differ in the two faintest columns
    assert recalls(fitted(Linear(standardise=False), inputs, rows), inputs, rows).mean() < 0.7


def test_the_threshold_lies_midway_between_the_means_whatever_the_counts():
    pitches = torch.tensor([[200.0], [240], [90], [100], [110], [120], [130]])
    head = fitted(
        Threshold(), pitches, training_rows(torch.tensor([0, 0, 1, 1, 1, 1, 1]), ("female", "male"))
    )
    assert head(torch.tensor([[165.1], [164.9]])).argmax(dim=1).tolist() == [0, 1]


@pytest.mark.parametrize("classes", [("male",), NAMES])
def test_the_threshold_refuses_anything_but_two_classes(classes):
    with pytest.raises(UserError, match="two classes"):
        Threshold().check(classes, ())
