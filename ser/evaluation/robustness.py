"""The primary head's score and confidence when its test clips are distorted."""

from collections.abc import Mapping

import pandas as pd
import torch
from torch import Tensor

from ser.evaluation.calibration import confidence_across_folds
from ser.evaluation.metrics import score
from ser.evaluation.tallies import RATING_METRICS

CLEAN = "clean"


def robustness(
    scores: Mapping[str, Tensor], labels: Tensor, folds: list[Tensor]
) -> dict[str, dict[str, float | None]]:
    """For each condition's held-out `scores` (rows, classes): UAR, accuracy and mean confidence.

    `folds` holds each fold's clips, in the order of the rows. Confidence is calibrated on the other folds'
    clean clips, and is None without any.
    """
    clips = torch.cat(folds).numpy()
    rows = [each.numpy() for each in torch.arange(len(clips)).split([len(fold) for fold in folds])]
    confidence = confidence_across_folds(
        scores[CLEAN], labels, clips, rows, torch.stack(list(scores.values()))
    )
    found = {}
    for number, (name, own) in enumerate(scores.items()):
        figures = score(pd.DataFrame({"label": labels, "prediction": own.argmax(dim=1)}))
        found[name] = {key: figures[key] for key in ("uar", "accuracy")} | {
            "confidence": None if confidence is None else float(confidence[number].mean())
        }
    return found


def rating_robustness(tables: Mapping[str, pd.DataFrame]) -> dict[str, dict[str, float]]:
    """For each condition's predictions, each metric's mean over the ratings."""
    scores = {name: score(own) for name, own in tables.items()}
    return {name: {key: own[key] for key in RATING_METRICS} for name, own in scores.items()}
