"""The tables behind a run's report and dashboard, all from its held-out predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional import classification as tm

from ser.evaluation import statistics
from ser.evaluation.calibration import confidence_across_folds
from ser.evaluation.predictions import PREDICTED, SHARE, clip_names, ratings_in
from ser.reports.measures import main_metric, metrics_of
from ser.reports.summary import headline, is_fold_mean
from ser.reports.variants import Results

CURVE_STEPS = 200  # finer than a plot shows
CONFIDENCE_BINS = 10
MISTAKES = 15
MOST_POINTS = 2000  # of a scatter plot
AS_GIVEN, CALIBRATED = "as given", "calibrated"


@dataclass(frozen=True)
class Diagnosis:
    """Where there is no `head` column or key, a table is about the primary head."""

    interval: statistics.Interval  # of UAR or CCC
    heads: pd.DataFrame  # head, each metric, and the first one's _low and _high
    folds: pd.DataFrame  # head, fold, each metric
    speakers: pd.DataFrame  # speaker, clips, each metric
    genders: pd.DataFrame  # the same by gender
    pairs: dict[str, np.ndarray]  # a rating, or a label with votes -> (clips, 2) true and predicted values
    # By the clips' index: path, speaker, and label, prediction, confidence or rating, rated, predicted.
    mistakes: pd.DataFrame


@dataclass(frozen=True)
class LabelDiagnosis(Diagnosis):
    confusions: dict[str, pd.DataFrame]  # head -> true labels by predicted ones
    fold_recalls: pd.DataFrame  # label, fold, recall
    classes: pd.DataFrame  # label, clips, precision, recall, f1, false_negative_rate, auc, average_precision
    roc: pd.DataFrame  # label, false_positive_rate, true_positive_rate
    precision_recall: pd.DataFrame  # label, recall, precision
    reliability: pd.DataFrame  # probabilities, confidence, accuracy, clips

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
    primary, shared = by_head[results["primary"]].reset_index(drop=True), _of_any_target(results, by_head)
    if names := ratings_in(primary):
        pairs = {name: _sample(primary[[name, PREDICTED + name]]) for name in names}
        return Diagnosis(**shared, pairs=pairs, mistakes=_largest_errors(primary.set_axis(clips), names))
    labels = [name.removeprefix("p_") for name in primary if name.startswith("p_")]
    probabilities = torch.tensor(primary[[f"p_{label}" for label in labels]].to_numpy(float))
    right = (primary["label"] == primary["prediction"]).rename("recall")
    roc, precision_recall, areas = _curves(primary["label"], labels, probabilities)
    confidences = {AS_GIVEN: probabilities.amax(dim=1).numpy()}
    if (calibrated := _calibrated(primary, labels, probabilities)) is not None:
        confidences[CALIBRATED] = calibrated
    return LabelDiagnosis(
        **shared,
        pairs={
            each: _sample(primary[[SHARE + each, f"p_{each}"]]) for each in labels if SHARE + each in primary
        },
        confusions={head: _confusion(rows, labels) for head, rows in by_head.items()},
        fold_recalls=right.groupby([primary["label"], primary["fold"]]).mean().reset_index(),
        classes=_classes(results["heads"][results["primary"]]["classes"], areas),
        roc=roc,
        precision_recall=precision_recall,
        reliability=pd.concat(_reliability(kind, each, right) for kind, each in confidences.items()),
        mistakes=_mistakes(primary.set_axis(clips), confidences.get(CALIBRATED, confidences[AS_GIVEN])),
    )


def _of_any_target(results: Results, by_head: dict[str, pd.DataFrame]) -> dict[str, Any]:
    main, fold_mean, primary = (
        main_metric(results),
        is_fold_mean(results["protocol"]),
        by_head[results["primary"]],
    )
    intervals = {head: statistics.interval(rows, main, fold_mean) for head, rows in by_head.items()}
    heads = [
        {"head": head}
        | {metric: headline(results, head, metric) for metric in metrics_of(results)}
        | {f"{main}_low": interval.low, f"{main}_high": interval.high}
        for head, interval in intervals.items()
    ]
    folds = [
        {"head": head, "fold": fold, **scores}
        for head in by_head
        for fold, scores in results["heads"][head]["folds"].items()
    ]
    return {
        "interval": intervals[results["primary"]],
        "heads": pd.DataFrame(heads),
        "folds": pd.DataFrame(folds),
        "speakers": statistics.scores_by(primary, "speaker"),
        "genders": statistics.scores_by(primary, "gender"),
    }


def _sample(pairs: pd.DataFrame) -> np.ndarray:
    return pairs.sample(min(len(pairs), MOST_POINTS), random_state=0).to_numpy(float)


def _largest_errors(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    named = rows[["speaker"]].assign(path=clip_names(rows).to_numpy())[["path", "speaker"]]
    table = pd.concat(
        named.assign(rating=name, rated=rows[name].to_numpy(), predicted=rows[PREDICTED + name].to_numpy())
        for name in names
    )
    sizes = abs(table["rated"] - table["predicted"]).to_numpy() / rows[names].std().replace(
        0, 1
    ).to_numpy().repeat(len(rows))
    return table.iloc[np.argsort(-sizes, kind="stable")].drop_duplicates("path").head(MISTAKES)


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
