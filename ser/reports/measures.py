"""The metrics that tables show, for labels and for ratings, and how each is written."""

import math
from collections.abc import Mapping
from typing import Any

NOTHING = "–"
OF_CLASSES = {"uar": "UAR", "accuracy": "accuracy", "f1": "F1"}
OF_RATINGS = {"ccc": "CCC", "pearson": "correlation", "rmse": "RMSE", "mae": "MAE"}
METRICS = OF_CLASSES | OF_RATINGS


def metrics_of(results: Mapping[str, Any]) -> dict[str, str]:
    """A run's, with their names. The first is its headline."""
    return OF_RATINGS if "ccc" in results["heads"][results["primary"]] else OF_CLASSES


def main_metric(results: Mapping[str, Any]) -> Any:
    return next(iter(metrics_of(results)))


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def shown(value: float | None, metric: str) -> str:
    if value is None or not math.isfinite(value):
        return NOTHING
    if metric in OF_CLASSES:
        return percent(value)
    return f"{value:.3g}" if metric in ("rmse", "mae") and value < 100 else f"{value:z.{3 * (value < 100)}f}"


def heading(metric: str) -> str:
    return METRICS[metric] + " %" * (metric in OF_CLASSES)


def difference(value: float, metric: str) -> str:
    """In points, for labels."""
    return (f"{100 * value:+z.1f}" if metric in OF_CLASSES else f"{value:+z.3f}").replace("-", "−")
