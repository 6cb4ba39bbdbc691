"""Scores of predicted ratings, and of probabilities against the listeners' shares."""

from typing import Any

import numpy as np
import pandas as pd

from ser.evaluation.predictions import PREDICTED, SHARE, ratings_in
from ser.evaluation.statistics import interval
from ser.evaluation.tallies import RATING_METRICS, by_rating, tally
from ser.parts.targets import LEAST_PROBABILITY


def score_ratings(predictions: pd.DataFrame) -> dict[str, Any]:
    """Each metric's mean over the ratings, and under `ratings`, each one's own."""
    totals = tally(predictions, np.zeros(len(predictions), int))[0]
    figures = pd.DataFrame(
        {metric: by_rating(totals, metric) for metric in RATING_METRICS}, ratings_in(predictions)
    )
    return figures.mean().to_dict() | {"ratings": figures.to_dict("index")}


def with_intervals(scores: dict[str, Any], predictions: pd.DataFrame) -> dict[str, Any]:
    """Each rating's figures gain `<metric>_low` and `<metric>_high`."""
    for name, figures in scores["ratings"].items():
        own = predictions.drop(columns=[PREDICTED + other for other in scores["ratings"] if other != name])
        for metric in RATING_METRICS:
            found = interval(own, metric)
            figures |= {f"{metric}_low": found.low, f"{metric}_high": found.high}
    return scores | {"intervals": found.description}


def as_ratings(predictions: pd.DataFrame) -> pd.DataFrame:
    """Each label's share as a rating, which its probability predicts. Labels go by their numbers."""
    labels = [name.removeprefix(SHARE) for name in predictions if name.startswith(SHARE)]
    sources = {"": SHARE, PREDICTED: "p_"}
    pairs = {
        f"{new}{at}": predictions[old + each]
        for at, each in enumerate(labels)
        for new, old in sources.items()
    }
    return predictions.filter(["path", "speaker", "channel", "start", "end"]).assign(**pairs)


def score_shares(predictions: pd.DataFrame) -> dict[str, Any]:
    """Against the listeners. A prediction of any label that is tied for the most votes counts as right.

    The majority's UAR is over the clips that have a single one.
    """
    labels = [name.removeprefix(SHARE) for name in predictions if name.startswith(SHARE)]
    shares, probabilities = (
        predictions[[start + each for each in labels]].to_numpy(float) for start in (SHARE, "p_")
    )
    rated = as_ratings(predictions)
    scores = with_intervals(score_ratings(rated), rated)
    is_top, agreed = shares == shares.max(axis=1, keepdims=True), probabilities.argmax(axis=1)
    is_right = is_top[np.arange(len(shares)), agreed]
    is_clear = is_top.sum(axis=1) == 1
    recalls = pd.Series(is_right[is_clear]).groupby(shares[is_clear].argmax(axis=1)).mean()
    return {
        "majority_accuracy": float(is_right.mean()),
        "majority_uar": float(recalls.mean()) if len(recalls) else None,
        "cross_entropy": float(
            -(shares * np.log(probabilities.clip(min=LEAST_PROBABILITY))).sum(axis=1).mean()
        ),
        "ccc": scores["ccc"],
        "shares": dict(zip(labels, scores["ratings"].values(), strict=True)),
        "intervals": scores["intervals"],
    }
