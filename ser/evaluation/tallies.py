"""Sums over groups of predictions, from which thousands of resamples are scored at once.

A tally is (..., sums, classes or ratings). For classes the sums are hits, predictions and clips.
"""

from typing import Literal

import numpy as np
import pandas as pd

from ser.evaluation.predictions import PREDICTED, ratings_in
from ser.support.concordance import concordance

Metric = Literal["uar", "accuracy", "f1", "ccc", "pearson", "rmse", "mae"]
CLASS_METRICS: tuple[Metric, ...] = ("uar", "accuracy", "f1")
RATING_METRICS: tuple[Metric, ...] = ("ccc", "pearson", "rmse", "mae")
BOUNDS = {"ccc": (-1.0, 1.0), "pearson": (-1.0, 1.0), "rmse": (0.0, np.inf), "mae": (0.0, np.inf)}
CLIPS = 2  # the sum that counts them
ROUNDING = 1e-12  # of a mean square, under which a variance is none


def metrics_of(predictions: pd.DataFrame) -> tuple[Metric, ...]:
    return RATING_METRICS if ratings_in(predictions) else CLASS_METRICS


def tally(rows: pd.DataFrame, *axes: np.ndarray) -> np.ndarray:
    """(*axes, sums, classes or ratings). An axis numbers the rows from 0."""
    shape = tuple(axis.max(initial=0) + 1 for axis in axes)
    if names := ratings_in(rows):
        true, said = rows[names].to_numpy(float), rows[[PREDICTED + name for name in names]].to_numpy(float)
        true, said = true - true[:1], said - true[:1]  # any shift will do; it spares the precision
        sums = [true, said, np.ones_like(true), true**2, said**2, true * said, abs(true - said)]
        totals = np.zeros((*shape, len(sums), len(names)))
        np.add.at(totals, axes, np.stack(sums, axis=1))
        return totals
    codes, classes = pd.factorize(pd.concat([rows["label"], rows["prediction"]]), sort=True)
    true, said = codes.reshape(2, -1)
    totals = np.zeros((*shape, 3, len(classes)))
    for kind, (label, amount) in enumerate([(true, true == said), (said, 1), (true, 1)]):
        np.add.at(totals[..., kind, :], (*axes, label), amount)
    return totals


def pooled(totals: np.ndarray, metric: Metric) -> np.ndarray:
    """(..., sums, classes or ratings) -> (...)."""
    if metric in RATING_METRICS:
        return by_rating(totals, metric).mean(axis=-1)
    hits, said, clips = np.moveaxis(totals, -2, 0)
    if metric == "accuracy":
        return ratio(hits.sum(axis=-1), clips.sum(axis=-1))
    by_class = ratio(hits, clips) if metric == "uar" else ratio(2 * hits, said + clips)
    return ratio(by_class.sum(axis=-1), (clips > 0).sum(axis=-1))


def by_rating(totals: np.ndarray, metric: Metric) -> np.ndarray:
    """(..., sums, ratings) -> (..., ratings). A correlation with what never varies is 0."""
    true, said, _, true_square, said_square, product, error = np.moveaxis(
        ratio(totals, totals[..., CLIPS, None, :]), -2, 0
    )
    if metric in ("rmse", "mae"):
        return error if metric == "mae" else np.sqrt((true_square + said_square - 2 * product).clip(min=0))
    squares = np.stack([true_square, said_square])
    variances = squares - np.stack([true, said]) ** 2
    variances *= variances > ROUNDING * squares
    covariance = (product - true * said) * variances.all(axis=0)
    if metric == "ccc":
        return concordance(covariance, variances.sum(axis=0), true - said)
    return ratio(covariance, np.sqrt(variances.prod(axis=0)))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)
