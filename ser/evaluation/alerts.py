"""For each label, the probability above which to raise an alert at a chosen rate of false alarms."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from itertools import count
from typing import Any

import numpy as np

FALSE_ALARMS = (0.01, 0.05)
LEAST_DIGITS = 3


def alerts(
    probabilities: np.ndarray, labels: np.ndarray, names: Sequence[str], weights: np.ndarray | None = None
) -> dict[str, list[dict[str, Any]]]:
    """From held-out `probabilities` (clips, names) and `labels` (clips,), which index `names`.

    Where too few clips have other labels to show so low a rate, the threshold and its recall are None.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    return {
        name: [_alert(probabilities[:, at], labels == at, weights, rate) for rate in FALSE_ALARMS]
        for at, name in enumerate(names)
        if (labels == at).any()
    }


def _alert(scores: np.ndarray, is_own: np.ndarray, weights: np.ndarray, rate: float) -> dict[str, Any]:
    # A new clip is as likely to take any rank among the others, so it counts as one more (Vovk et al., 2005).
    order = np.argsort(-scores[~is_own])
    others, shares = scores[~is_own][order], weights[~is_own][order]
    allowed = int((shares.cumsum() <= rate * (shares.sum() + weights.min()) + 1e-9).sum())
    if not allowed:
        return {"false_alarms": rate, "threshold": None, "recall": None}
    least = others[allowed - 1]
    raised = scores > least
    recall = np.average(raised[is_own], weights=weights[is_own])
    return {
        "false_alarms": rate,
        "threshold": _short_number(least, scores[raised].min(initial=np.inf)),
        "recall": float(recall),
    }


def _short_number(least: float, above: float) -> float:
    """One of few digits, from `least` up to but without `above`, so that it works as it is printed."""
    rounded_up = (
        float(Context(digits, ROUND_CEILING).create_decimal(repr(float(least))))
        for digits in count(LEAST_DIGITS)
    )
    return next(number for number in rounded_up if number < above)
