"""Heads for ratings and for votes, against scikit-learn and against known shares."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as Reference

from ser.heads import MLP, RBFN, Discriminant, Linear, Ridge
from ser.parts import Inputs, Ratings, TrainingRows, Votes
from ser.pipeline import Trunk
from ser.pipeline.fitting import fit_copies


def problem(clips, width, noise=1.0):
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(clips, width, generator=generator) + 3
    signal = (inputs - 3) @ torch.randn(width, 2, generator=generator) / width**0.5
    return inputs, signal + noise * torch.randn(clips, 2, generator=generator)


def fitted(head, inputs, target):
    _, heads = fit_copies(Trunk({"x": []}, []), {"own": head}, {"x": Inputs.of(inputs)}, TrainingRows(target))
    return torch.no_grad()(heads["own"])


@pytest.mark.parametrize(("clips", "width"), [(40, 90), (90, 40)])
def test_ridge_equals_scikit_learns_by_clips_and_by_inputs(clips, width):
    inputs, ratings = problem(clips, width)
    head = fitted(Ridge(0.5, standardise=False, match_spread=False), inputs, Ratings(ratings, ("a", "b")))
    reference = Reference(0.5 * inputs.var(dim=0, correction=0).sum().item()).fit(inputs, ratings)
    np.testing.assert_allclose(head(inputs + 0.1), reference.predict(inputs + 0.1), atol=1e-3)


def test_each_rating_gets_its_own_penalty_and_its_own_spread():
    inputs, ratings = problem(1200, 60, torch.tensor([0.01, 2.0]))
    rows = TrainingRows(Ratings(ratings[:400], ("clean", "noisy")))
    (head := Ridge()).fit(inputs[:400], rows)
    penalties = rows.context.chosen["ridge_penalties"]
    assert penalties["clean"] < penalties["noisy"] / 10
    np.testing.assert_allclose(head(inputs[400:]).std(dim=0), ratings[400:].std(dim=0), rtol=0.15)


@pytest.mark.parametrize("head", [Ridge, Linear, MLP, RBFN])
def test_a_head_predicts_ratings_in_their_own_units(head):
    inputs, ratings = problem(400, 5, 0.1)
    ratings = ratings * torch.tensor([1e-3, 1e3]) + torch.tensor([1.0, -5e4])
    predicted = fitted(head(), inputs[:300], Ratings(ratings[:300], ("a", "b")))(inputs[300:])
    assert Ratings(ratings[300:], ("a", "b")).merit(predicted) > 0.9


@pytest.mark.parametrize("head", [Discriminant, Linear, MLP])
def test_probabilities_estimate_the_shares_of_a_label_that_seldom_wins(head):
    inputs, logits = problem(900, 5, 0)
    shares = torch.cat([logits, torch.full((900, 1), -0.7)], dim=1).softmax(dim=1)
    votes = Votes(shares.argmax(dim=1), ("a", "b", "c"), shares).take(torch.arange(600))
    probabilities = fitted(head(), inputs[:600], votes)(inputs[600:]).softmax(dim=1)
    assert (probabilities - shares[600:]).abs().mean() < 0.04


def test_votes_for_a_class_that_a_fold_lacks_go_to_the_others():
    votes = Votes(
        torch.tensor([0, 1, 2]), ("a", "b", "c"), torch.tensor([[0.5, 0.25, 0.25], [0, 0, 1], [0, 0, 1]])
    )
    own = votes.select(torch.tensor([0, 1]))
    assert own.names == ("a", "b")
    torch.testing.assert_close(own.shares, torch.tensor([[2 / 3, 1 / 3], [0, 1]]))
