"""The table of held-out predictions, from which every figure is computed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from ser.data.table import SEGMENT_COLUMNS
from ser.spreadsheet import to_csv


def prediction_table(
    clips: pd.DataFrame, fold: str, head: str, classes: Sequence[str], scores: Tensor
) -> pd.DataFrame:
    """A row for each of `clips`, under its index, from `scores` (clips, classes)."""
    answers = np.array(classes, dtype=object)[scores.argmax(dim=1).numpy()]
    probabilities = pd.DataFrame(
        scores.softmax(dim=1).numpy(), clips.index, [f"p_{name}" for name in classes]
    )
    named = clips[["path", "speaker"]].assign(fold=fold, head=head, label=clips["label"], prediction=answers)
    return pd.concat([named, probabilities, clips[list(SEGMENT_COLUMNS)]], axis=1)


def as_csv(predictions: pd.DataFrame) -> bytes:
    """The segment columns are left out where no clip is a segment."""
    table = predictions.assign(channel=predictions["channel"].map("{:.0f}".format, na_action="ignore"))
    table = table.drop(columns=[name for name in SEGMENT_COLUMNS if table[name].isna().all()])
    return to_csv([table.columns, *table.itertuples(index=False)]).encode(errors="surrogateescape")


def clip_names(predictions: pd.DataFrame) -> pd.Series:
    """Each row's path, and which part of the file it is, if it is a part."""
    names = predictions["path"].astype(object)
    for column in SEGMENT_COLUMNS:
        if column in predictions:
            names = names + [f" {column}={at:.10g}" * pd.notna(at) for at in predictions[column]]
    return names
