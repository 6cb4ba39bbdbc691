"""Concordance and its kin, their intervals, scores against votes, and breakdowns."""

import numpy as np
import pandas as pd
import pytest
import torch
from torchmetrics.functional import regression

from ser.evaluation import statistics
from ser.evaluation.breakdown import breakdown
from ser.evaluation.metrics import score, score_fully
from ser.parts import Ratings


def rated(speakers=20, clips=30, noise=0.5, seed=0, offsets=0.4):
    """Each speaker's predictions are off by an offset of their own."""
    random, speaker = np.random.default_rng(seed), np.repeat(np.arange(speakers), clips)
    true = random.normal(1e4, 1, len(speaker))
    said = true + random.normal(0, offsets, speakers)[speaker] + random.normal(0.1, noise, len(true))
    columns = {"path": np.arange(len(true)).astype(str), "speaker": speaker.astype(str), "fold": "1"}
    return pd.DataFrame(columns | {"x": true, "predicted_x": said})


def test_the_metrics_equal_torchmetrics_and_lins_formula():
    table = rated()
    true, said = (torch.tensor(table[name].to_numpy()) for name in ("x", "predicted_x"))
    (a, covariance), (_, b) = np.cov(true, said, ddof=0)
    expected = {
        "ccc": 2 * covariance / (a + b + float(true.mean() - said.mean()) ** 2),
        "pearson": regression.pearson_corrcoef(said, true).item(),
        "rmse": regression.mean_squared_error(said, true, squared=False).item(),
        "mae": regression.mean_absolute_error(said, true).item(),
    }
    assert score(table)["ratings"]["x"] == pytest.approx(expected)
    assert Ratings(true[:, None], ("x",)).merit(said[:, None]) == pytest.approx(expected["ccc"])


def test_a_constant_scores_zero():
    scores = score(rated().assign(predicted_x=0.1))
    assert (scores["ccc"], scores["pearson"]) == (0, 0)


def test_intervals_by_speaker_cover_the_truth():
    truth = 2 / (2 + 0.4**2 + 0.5**2 + 0.1**2)
    found = [statistics.interval(rated(seed=seed), "ccc") for seed in range(100)]
    assert 88 <= sum(each.low <= truth <= each.high for each in found) < 100
    by_clip = statistics.interval(rated(100).assign(speaker=""), "ccc")
    assert (by_clip.unit, by_clip.units) == ("clips", 3000) and by_clip.high - by_clip.low < 0.03


def test_a_paired_test_tells_a_better_regressor_from_an_equal_one():
    assert statistics.paired_test(rated(noise=0.3), rated(noise=0.7), "ccc").p < 0.001
    assert statistics.paired_test(rated(), rated(), "ccc").p == 1


def test_votes_are_scored_against_the_majority_and_the_shares():
    shares, said = np.array([0.9, 0.5, 0.2, 0.6]), np.array([0.8, 0.4, 0.3, 0.4])
    columns = {
        "share_a": shares,
        "share_b": 1 - shares,
        "p_a": said,
        "p_b": 1 - said,
        "prediction": list("abbb"),
    }
    votes = score_fully(
        pd.DataFrame({"path": list("1234"), "speaker": "", "label": list("abab"), **columns})
    )["votes"]
    assert (votes["majority_accuracy"], votes["majority_uar"]) == (0.75, 0.75)
    assert votes["cross_entropy"] == pytest.approx(
        -np.mean(shares * np.log(said) + (1 - shares) * np.log(1 - said))
    )
    assert votes["shares"]["a"]["mae"] == pytest.approx(0.125)


def test_a_breakdown_groups_many_numbers_and_keeps_blanks():
    table = rated(40)
    ages = table["speaker"].map(lambda speaker: str(int(speaker) * 3) if int(speaker) < 36 else "")
    groups = breakdown(table, ages)
    assert [group["value"] for group in groups] == ["0 to 24", "27 to 51", "54 to 78", "81 to 105", "(blank)"]
    assert [group["speakers"] for group in groups] == [9, 9, 9, 9, 4]
    assert groups[0]["low"] < groups[0]["ccc"] == pytest.approx(score(table[:270])["ccc"])
    assert len(breakdown(table[:120], "n" + table["path"][:120])) == 51
