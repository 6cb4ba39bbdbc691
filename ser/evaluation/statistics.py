"""Confidence intervals and paired tests that treat a speaker, not a clip, as one observation.

A speaker's clips succeed and fail together, so resampling clips would promise too much. Each function
takes one head's predictions (`path`, `speaker`, `fold`, and `label` and `prediction` or each rating's two
columns), or a list of such tables, one for each seed, whose scores it averages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ser.evaluation.predictions import clip_names, ratings_in
from ser.evaluation.tallies import BOUNDS, CLIPS, Metric, metrics_of, pooled, ratio, tally

Unit = Literal["speakers", "clips"]
type Predictions = pd.DataFrame | Sequence[pd.DataFrame]

LEVEL = 0.95
RESAMPLES = 2_000
SWAPS = 2**14  # so a test is exact up to 14 speakers
MOST_RATED_UNITS = 1_000  # no two have equal tallies, so more are dealt into this many batches


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float
    unit: Unit  # what was resampled
    units: int

    @property
    def description(self) -> str:
        caveat = ", which flatters it: speakers are unknown, or only one was tested" * (self.unit == "clips")
        return f"{LEVEL:.0%} interval over {self.units} {self.unit}{caveat}"


@dataclass(frozen=True)
class PairedTest:
    difference: float  # the first's score less the second's
    p: float  # two-sided
    unit: Unit  # what was swapped
    units: int


def interval(
    predictions: Predictions, metric: Metric = "uar", fold_mean: bool = False, seed: int = 0
) -> Interval:
    """The score, pooled or as the mean over folds, give or take Student's t times its bootstrap error.

    The bootstrap's own percentiles would be too narrow for the ten or so speakers of most corpora.
    """
    runs, unit, units = _tallies(_as_list(predictions), fold_mean)
    value, mean, (least, most) = _mean_score(runs, metric), runs.mean(axis=0), BOUNDS.get(metric, (0.0, 1.0))
    if (count := len(mean)) < 2:
        return Interval(value, least, most, unit, units)
    # Units with equal tallies are drawn together, which keeps this small when they are clips.
    kinds, copies = np.unique(mean, axis=0, return_counts=True)
    drawn = np.random.default_rng(seed).multinomial(count, copies / count, RESAMPLES)
    scores = _scores(np.tensordot(drawn, kinds, 1), mean.sum(axis=0), metric)
    margin = float(stdtrit(count - 1, (1 + LEVEL) / 2) * scores.std() * np.sqrt(count / (count - 1)))
    return Interval(value, max(least, value - margin), min(most, value + margin), unit, units)


def paired_test(
    first: Predictions, second: Predictions, metric: Metric = "uar", fold_mean: bool = False, seed: int = 0
) -> PairedTest:
    """How often swapping the two systems' answers, speaker by speaker, gives as large a difference.

    Both must have been tested on the same clips, under the same names.
    """
    ours, theirs = _as_list(first), _as_list(second)
    runs, unit, units = _tallies([*ours, *theirs], fold_mean)
    if (runs[..., CLIPS, :] != runs[0, ..., CLIPS, :]).any():
        raise ValueError("A paired test needs the same test clips on both sides.")
    sides = runs[: len(ours)], runs[len(ours) :]
    one, other = (side.mean(axis=0) for side in sides)
    if 2**units <= SWAPS:
        changes, swapped = other - one, np.arange(2**units)[:, None] >> np.arange(units) & 1
    else:
        changes, copies = np.unique(other - one, axis=0, return_counts=True)
        swapped = np.random.default_rng(seed).binomial(copies, 0.5, (SWAPS, len(copies)))
        swapped[0] = 0  # the observed arrangement is always counted, so p is never 0
    moved, whole = np.tensordot(swapped, changes, 1), one.sum(axis=0)
    gaps = abs(_scores(whole + moved, whole, metric) - _scores(other.sum(axis=0) - moved, whole, metric))
    p = float((gaps >= gaps[0] - 1e-12).mean())
    return PairedTest(_mean_score(sides[0], metric) - _mean_score(sides[1], metric), p, unit, units)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in their order, raised so that the chance of any false finding stays at the level."""
    p = np.asarray(p_values, dtype=float)
    order = p.argsort()
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted.tolist()


def least_p(units: int) -> float:
    """What a paired test gives when every unit favours the same side."""
    return max(2.0 ** (1 - units), 1 / SWAPS)


def scores_by(predictions: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row of scores for each speaker, say. Clips for which `column` is empty are left out."""
    rows = predictions[predictions[column] != ""]
    codes, names = pd.factorize(rows[column], sort=True)
    totals = tally(rows, codes)[: len(names)]
    scores: dict[str, np.ndarray] = {metric: pooled(totals, metric) for metric in metrics_of(predictions)}
    return pd.DataFrame({column: names, "clips": np.bincount(codes), **scores})


def _as_list(predictions: Predictions) -> list[pd.DataFrame]:
    return [predictions] if isinstance(predictions, pd.DataFrame) else list(predictions)


def _tallies(tables: Sequence[pd.DataFrame], by_fold: bool) -> tuple[np.ndarray, Unit, int]:
    """(tables, units, folds, sums, classes or ratings), what the units are, and how many."""
    rows = pd.concat(tables, ignore_index=True)
    known = "speaker" in rows and rows["speaker"].fillna("").ne("").all() and rows["speaker"].nunique() > 1
    table = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
    unit, names = pd.factorize(rows["speaker"] if known else clip_names(rows), sort=True)
    if ratings_in(rows):
        unit = np.random.default_rng(0).permutation(len(names))[unit] % MOST_RATED_UNITS
    fold = pd.factorize(rows["fold"], sort=True)[0] if by_fold else np.zeros(len(rows), int)
    return tally(rows, table, unit, fold), "speakers" if known else "clips", len(names)


def _scores(totals: np.ndarray, original: np.ndarray, metric: Metric) -> np.ndarray:
    """(..., folds, sums, columns) -> (...). `original` (folds, sums, columns) is what was drawn from."""
    # A fold whose speaker was drawn twice counts twice, and one that was not drawn does not count.
    weights = ratio(totals[..., CLIPS, :].sum(axis=-1), original[:, CLIPS].sum(axis=-1))
    return np.average(pooled(totals, metric), axis=-1, weights=weights)


def _mean_score(runs: np.ndarray, metric: Metric) -> float:
    return float(np.mean([_scores(total, total, metric) for total in runs.sum(axis=1)]))
