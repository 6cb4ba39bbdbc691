"""The score within each value of a column, such as the speakers' age, with its interval."""

from typing import Any

import numpy as np
import pandas as pd

from ser.data.annotations import as_number
from ser.evaluation.statistics import interval
from ser.evaluation.tallies import metrics_of

MOST_NUMBERS, QUANTILES = 12, 4  # more distinct numbers than the first are grouped into the second
MOST_GROUPS = 50  # the largest; the rest are one more
BLANK, REST = "(blank)", "(all others)"


def breakdown(predictions: pd.DataFrame, cells: pd.Series) -> list[dict[str, Any]]:
    """One head's UAR or concordance by `cells`, which are text and in the order of `predictions`."""
    metric, groups = metrics_of(predictions)[0], []
    for name, rows in predictions.groupby(_grouped(cells.reset_index(drop=True)).array, observed=True):
        found = interval(rows, metric)
        groups.append(
            {"value": name, "clips": len(rows), "speakers": len(set(rows["speaker"]) - {""})}
            | {metric: found.value, "low": found.low, "high": found.high, "resampled": found.unit}
        )
    return groups


def _grouped(cells: pd.Series) -> pd.Series:
    """Categories, in the order in which they are shown."""
    given = cells[cells != ""]
    numbers = given.map(as_number).astype(float)
    if numbers.isna().any():
        names = given.where(given.isin(given.value_counts().index[:MOST_GROUPS]), REST)
        order = sorted(set(names), key=lambda name: (name == REST, name))
    else:
        keys = numbers
        if numbers.nunique() > MOST_NUMBERS:
            keys = np.unique(numbers.quantile(np.arange(1, QUANTILES) / QUANTILES)).searchsorted(numbers)
        low, high = (numbers.groupby(keys).transform(end).map("{:g}".format) for end in ("min", "max"))
        names = given if keys is numbers else low.where(low == high, low + " to " + high)
        order = list(names[numbers.sort_values().index].unique())
    return names.reindex(cells.index, fill_value=BLANK).astype(
        pd.CategoricalDtype(list(dict.fromkeys([*order, BLANK])))
    )
