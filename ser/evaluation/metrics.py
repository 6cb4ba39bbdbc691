"""Scores from a table of predictions."""

from typing import Any

import pandas as pd
import torch
from torchmetrics.functional import classification as tm

from ser.evaluation.predictions import SHARE, ratings_in
from ser.evaluation.ratings import score_ratings, score_shares, with_intervals
from ser.evaluation.tallies import metrics_of


def score(predictions: pd.DataFrame) -> dict[str, Any]:
    return score_ratings(predictions) if ratings_in(predictions) else _score_labels(predictions)


def score_fully(predictions: pd.DataFrame) -> dict[str, Any]:
    """With the ratings' intervals, or the scores against any votes."""
    scores = score(predictions)
    if ratings_in(predictions):
        return with_intervals(scores, predictions)
    has_votes = any(name.startswith(SHARE) for name in predictions)
    return scores | {"votes": score_shares(predictions)} if has_votes else scores


def _score_labels(predictions: pd.DataFrame) -> dict[str, Any]:
    """Accuracy, UAR, and precision, recall and F1 per class, from the columns `label` and `prediction`."""
    codes, classes = pd.factorize(pd.concat([predictions["prediction"], predictions["label"]]), sort=True)
    predicted, true = torch.from_numpy(codes).chunk(2)
    arguments = (predicted, true, max(2, len(classes)))
    per_class = {
        "precision": tm.multiclass_precision(*arguments, average="none"),
        "recall": tm.multiclass_recall(*arguments, average="none"),
        "f1": tm.multiclass_f1_score(*arguments, average="none"),
        "clips": true.bincount(minlength=arguments[2]),
    }
    # The library's own macro average also counts a class that is predicted but absent.
    present = per_class["clips"] > 0
    return {
        "accuracy": tm.multiclass_accuracy(*arguments, average="micro").item(),
        "uar": per_class["recall"][present].mean().item(),
        "f1": per_class["f1"][present].mean().item(),
        "classes": {
            name: {metric: values[index].item() for metric, values in per_class.items()}
            for index, name in enumerate(classes)
        },
    }


def score_heads(predictions: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Each head's scores, pooled over all held-out clips and by fold."""
    heads, metrics = {}, metrics_of(predictions)
    for head, rows in predictions.groupby("head", sort=False):
        by_fold = {str(fold): score(part) for fold, part in rows.groupby("fold", sort=False)}
        in_order = sorted(by_fold, key=lambda name: (len(name), name))
        folds = {name: {key: by_fold[name][key] for key in metrics} for name in in_order}
        fold_mean = sum(fold[metrics[0]] for fold in folds.values()) / len(folds)
        heads[str(head)] = {f"{metrics[0]}_fold_mean": fold_mean, **score_fully(rows), "folds": folds}
    return heads
