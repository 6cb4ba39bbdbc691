"""The table of held-out predictions, from which every figure is computed."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ser.data.table import SEGMENT_COLUMNS
from ser.errors import UserError, a_few
from ser.support.spreadsheet import from_csv, to_csv

if TYPE_CHECKING:
    from torch import Tensor

REQUIRED = ("path", "label", "prediction")
OPTIONAL = ("speaker", "fold", "head")


def prediction_table(
    clips: pd.DataFrame, fold: str, head: str, classes: Sequence[str], scores: "Tensor"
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


def tested_clips(predictions: pd.DataFrame, by_fold: bool = False) -> frozenset[tuple[tuple[str, ...], int]]:
    """Equal for tables that test the same clips under the same labels, each as often."""
    columns = [clip_names(predictions), predictions["label"], *[predictions["fold"]] * by_fold]
    return frozenset(Counter(zip(*columns, strict=True)).items())


def read_predictions(path: Path) -> pd.DataFrame:
    """Ours or another tool's, without probabilities. Paths are cut to what is the same on any machine."""
    try:
        # A file name need not be valid UTF-8.
        header, *lines = from_csv(path.read_bytes().decode("utf-8-sig", "backslashreplace")) or [[]]
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file: {error}.") from None
    header = [name.strip().lower() for name in header]
    if missing := [name for name in REQUIRED if name not in header]:
        raise UserError(
            f"{path} lacks the column {', '.join(missing)}. It needs {', '.join(REQUIRED)}, between commas, "
            f"and may have {', '.join(OPTIONAL)}."
        )
    rows = {number: line for number, line in enumerate(lines, start=2) if any(line)}
    if not rows:
        raise UserError(f"{path} has no predictions.")
    if ragged := [number for number, line in rows.items() if len(line) != len(header)]:
        raise UserError(f"{path}, row {a_few(ragged)}, does not have the header's {len(header)} cells.")
    cells = pd.DataFrame(rows.values(), list(rows), dtype=object)
    table = pd.DataFrame(
        {name: cells[header.index(name)] if name in header else "" for name in REQUIRED + OPTIONAL}
    )
    for name in (*REQUIRED, "fold", "head"):
        empty = table[name] == ""
        if empty.any() and (name in REQUIRED or not empty.all()):
            raise UserError(f"{path}, row {a_few(list(table.index[empty]))}, has no {name}.")
    for name in set(SEGMENT_COLUMNS) & set(header):
        try:
            table[name] = [float(cell or "nan") for cell in cells[header.index(name)]]
        except ValueError:
            raise UserError(f"In {path}, the column {name} must hold numbers.") from None
    return table.assign(path=table["path"].map(_short_names(set(table["path"]))))


def _short_names(paths: set[str]) -> dict[str, str]:
    """Without the suffix, and with as few folders as keep all the files apart."""
    parts = {path: re.split(r"[/\\]", re.sub(r"\.[A-Za-z]\w{1,3}$", "", path)) for path in paths}
    for depth in range(1, max(map(len, parts.values())) + 1):
        names = {path: "/".join(own[-depth:]) for path, own in parts.items()}
        if len(set(names.values())) == len(paths):
            return names
    return {path: path for path in paths}
