"""The folds' held-out scores to a table of predictions, and to the figures of results.json."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ser.data.annotations import column
from ser.data.splits import Fold
from ser.data.store import FeatureStore
from ser.data.table import Clips
from ser.evaluation.alerts import alerts
from ser.evaluation.breakdown import breakdown
from ser.evaluation.calibration import fit_temperature
from ser.evaluation.metrics import score_heads
from ser.evaluation.predictions import prediction_table
from ser.evaluation.robustness import CLEAN, rating_robustness, robustness
from ser.experiment.crossvalidation import FoldResult
from ser.experiment.job import Job
from ser.parts import Classes


def scored(
    job: Job, store: FeatureStore, folds: Sequence[Fold], fitted: Mapping[str, FoldResult]
) -> tuple[pd.DataFrame, dict[str, Any], float]:
    """The predictions, under the index of the clips; their figures; and the saved model's temperature."""
    table, target, primary = store.table, store.target, job.method.primary

    def rows_of(head: str, scores: Sequence[Tensor]) -> pd.DataFrame:
        pairs = zip(folds, scores, strict=True)
        parts = (
            prediction_table(table.iloc[fold.test], fold.name, head, target.names, own) for fold, own in pairs
        )
        return pd.concat(parts).sort_index(kind="stable")

    by_head = {
        head: rows_of(head, [fitted[fold.name].scores[head] for fold in folds]) for head in job.method.heads
    }
    predictions = pd.concat(by_head.values())
    figures: dict[str, Any] = {"heads": score_heads(predictions)}
    if job.breakdown:
        tested = by_head[primary]
        cells = {name: column("breakdown", name, Clips(table)).loc[tested.index] for name in job.breakdown}
        figures["breakdown"] = {name: breakdown(tested, own) for name, own in cells.items()}

    conditions = {
        name: [fitted[fold.name].conditions[name] for fold in folds] for name in (CLEAN, *job.robustness)
    }
    if not isinstance(target, Classes):
        if job.robustness:
            figures["robustness"] = rating_robustness(
                {n: rows_of(primary, own) for n, own in conditions.items()}
            )
        return predictions, figures, 1.0
    tests = [torch.tensor(fold.test) for fold in folds]
    held_out, target = (
        {name: torch.cat(own) for name, own in conditions.items()},
        target.take(torch.cat(tests)),
    )
    if job.robustness:
        figures["robustness"] = robustness(held_out, target.labels.cpu(), tests)
    temperature = fit_temperature(held_out[CLEAN], target.expected.cpu())
    printed = (held_out[CLEAN] / temperature).softmax(dim=1).numpy()
    figures["alerts"] = alerts(printed, target.labels.cpu().numpy(), target.names)
    return predictions, figures, temperature
