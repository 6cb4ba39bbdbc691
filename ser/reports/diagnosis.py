"""The tables behind a run's report and dashboard, all from its held-out predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional import classification as tm

from ser.evaluation import statistics
from ser.evaluation.calibration import confidence_across_folds
from ser.evaluation.predictions import clip_names
from ser.reports.summary import METRICS, headline, is_fold_mean
from ser.reports.variants import Results

CURVE_STEPS = 200  # finer than a plot shows
CONFIDENCE_BINS = 10
MISTAKES = 15
AS_GIVEN, CALIBRATED = "as given", "calibrated"


@dataclass(frozen=True)
class Diagnosis:
    """Where there is no `head` column or key, a table is about the primary head."""

    interval: statistics.Interval  # of UAR
    heads: pd.DataFrame  # head, uar, accuracy, f1, uar_low, uar_high
    confusions: dict[str, pd.DataFrame]  # head -> true labels by predicted ones
    folds: pd.DataFrame  # head, fold, uar, accuracy, f1
    fold_recalls: pd.DataFrame  # label, fold, recall
    classes: pd.DataFrame  # label, clips, precision, recall, f1, false_negative_rate, auc, average_precision
    roc: pd.DataFrame  # label, false_positive_rate, true_positive_rate
    precision_recall: pd.DataFrame  # label, recall, precision
    speakers: pd.DataFrame  # speaker, clips, uar, accuracy, f1
    genders: pd.DataFrame  # the same by gender
    reliability: pd.DataFrame  # probabilities, confidence, accuracy, clips
    mistakes: pd.DataFrame  # path, speaker, label, prediction, confidence, under the index of the clips

    @property
    def calibration_errors(self) -> dict[str, float]:
        """The mean gap between confidence and accuracy, for each kind of probabilities."""
        return {
            str(kind): float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["clips"]))
            for kind, bins in self.reliability.groupby("probabilities", sort=False)
        }


def diagnose(results: Results, predictions: pd.DataFrame) -> Diagnosis:
    by_head = {str(head): rows for head, rows in predictions.groupby("head", sort=False)}
    clips = by_head[results["primary"]].index  # not unique, where a clip is tested in several folds
    primary = by_head[results["primary"]].reset_index(drop=True)
    labels = [name.removeprefix("p_") for name in primary if name.startswith("p_")]
    probabilities = torch.tensor(primary[[f"p_{label}" for label in labels]].to_numpy(float))
    fold_mean = is_fold_mean(results["protocol"])
    intervals = {head: statistics.interval(rows, "uar", fold_mean) for head, rows in by_head.items()}
    heads = [
        {"head": head}
        | {metric: headline(results, head, metric) for metric in METRICS}
        | {"uar_low": interval.low, "uar_high": interval.high}
        for head, interval in intervals.items()
    ]
    folds = [
        {"head": head, "fold": fold, **scores}
        for head in by_head
        for fold, scores in results["heads"][head]["folds"].items()
    ]
    right = (primary["label"] == primary["prediction"]).rename("recall")
    roc, precision_recall, areas = _curves(primary["label"], labels, probabilities)
    confidences = {AS_GIVEN: probabilities.amax(dim=1).numpy()}
    if (calibrated := _calibrated(primary, labels, probabilities)) is not None:
        confidences[CALIBRATED] = calibrated
    return Diagnosis(
        interval=intervals[results["primary"]],
        heads=pd.DataFrame(heads),
        confusions={head: _confusion(rows, labels) for head, rows in by_head.items()},
        folds=pd.DataFrame(folds),
        fold_recalls=right.groupby([primary["label"], primary["fold"]]).mean().reset_index(),
        classes=_classes(results["heads"][results["primary"]]["classes"], areas),
        roc=roc,
        precision_recall=precision_recall,
        speakers=statistics.scores_by(primary, "speaker"),
        genders=statistics.scores_by(primary, "gender"),
        reliability=pd.concat(_reliability(kind, each, right) for kind, each in confidences.items()),
        mistakes=_mistakes(primary.set_axis(clips), confidences.get(CALIBRATED, confidences[AS_GIVEN])),
    )


def _confusion(rows: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    true, said = (torch.tensor(pd.Index(labels).get_indexer(rows[name])) for name in ("label", "prediction"))
    return pd.DataFrame(tm.multiclass_confusion_matrix(said, true, len(labels)).numpy(), labels, labels)


def _classes(scores: Results, areas: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame([{"label": label, **figures} for label, figures in scores.items()])
    table["recall"] = table["recall"].where(table["clips"] > 0)  # a label that is predicted, but not tested
    table["false_negative_rate"] = 1 - table["recall"]
    columns = ["label", "clips", "precision", "recall", "f1", "false_negative_rate"]
    return table[columns].merge(areas, how="left", on="label")


def _curves(
    true: pd.Series, labels: list[str], probabilities: torch.Tensor
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Each label against the rest: ROC curves, precision-recall curves, and the areas under them."""
    roc, precision_recall, areas = [], [], []
    for label, scores in zip(labels, probabilities.T, strict=True):
        target = torch.tensor((true == label).to_numpy(int))
        if target.all() or not target.any():
            continue
        false, hit, _ = tm.binary_roc(scores, target)
        precision, recall, _ = tm.binary_precision_recall_curve(scores, target)
        roc += [(label, *point) for point in _thinned(false, hit)]
        # The curve's last point, at no recall, is a convention and not a measurement.
        precision_recall += [
            (label, *point) for point in _thinned(recall[:-1].flip(0), precision[:-1].flip(0))
        ]
        areas.append(
            (
                label,
                tm.binary_auroc(scores, target).item(),
                tm.binary_average_precision(scores, target).item(),
            )
        )
    return (
        pd.DataFrame(roc, columns=["label", "false_positive_rate", "true_positive_rate"]),
        pd.DataFrame(precision_recall, columns=["label", "recall", "precision"]),
        pd.DataFrame(areas, columns=["label", "auc", "average_precision"]),
    )


def _thinned(x: torch.Tensor, y: torch.Tensor) -> list[list[float]]:
    """At most `CURVE_STEPS` + 1 of a curve's points, evenly spaced along it, with both ends."""
    points = torch.stack([x, y], dim=1).double().numpy()
    travelled = np.concatenate([[0], np.abs(np.diff(points, axis=0)).sum(axis=1).cumsum()])
    chosen = np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], CURVE_STEPS + 1)))
    return points[chosen].round(4).tolist()


def _calibrated(rows: pd.DataFrame, labels: list[str], probabilities: torch.Tensor) -> np.ndarray | None:
    """Each row's confidence at a temperature that was fitted without its fold. None if there is no other."""
    scores, true = probabilities.log(), torch.tensor(pd.Index(labels).get_indexer(rows["label"]))
    clips, folds = pd.factorize(clip_names(rows))[0], rows.groupby("fold").indices.values()
    return confidence_across_folds(scores, true, clips, folds, scores)


def _reliability(kind: str, confidence: np.ndarray, right: pd.Series) -> pd.DataFrame:
    """Bins hold equally many clips where ties allow, so that no point rests on a handful."""
    edges = np.quantile(confidence, np.linspace(0, 1, CONFIDENCE_BINS + 1)[1:-1])
    bins = pd.DataFrame({"confidence": confidence, "accuracy": right}).groupby(edges.searchsorted(confidence))
    table = bins.mean().assign(clips=bins.size())
    table.insert(0, "probabilities", kind)
    return table


def _mistakes(rows: pd.DataFrame, confidence: np.ndarray) -> pd.DataFrame:
    table = rows[["path", "speaker", "label", "prediction"]].assign(
        path=clip_names(rows).to_numpy(), confidence=confidence
    )
    wrong = table[(table["label"] != table["prediction"]).to_numpy()]
    return (
        wrong.sort_values("confidence", ascending=False, kind="stable").drop_duplicates("path").head(MISTAKES)
    )
