"""All that a run's report and dashboard are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ser.parts import Feature, Inputs
from ser.reports.diagnosis import Diagnosis, diagnose


@dataclass(frozen=True)
class FinishedRun:
    results: Mapping[str, Any]  # as in results.json
    predictions: pd.DataFrame  # as in predictions.csv, with its empty columns, under the index of `table`
    curves: Mapping[str, Mapping[str, list[float]]]  # fold -> network -> loss by epoch
    table: pd.DataFrame  # the clips
    features: Mapping[str, Feature]
    values: Mapping[str, Inputs]  # each feature, in the order of `table`

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.results, self.predictions)
