"""The table of held-out predictions, from which every figure is computed."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ser.data.annotations import shares
from ser.data.table import OTHER, RATING, SEGMENT_COLUMNS, is_rated, prefixed, target_kind
from ser.errors import UserError, a_few
from ser.support.spreadsheet import from_csv, to_csv

if TYPE_CHECKING:
    from torch import Tensor

LABELLED = ("label", "prediction")
OPTIONAL = ("speaker", "fold", "head")
PREDICTED, SHARE = "predicted_", "share_"
# A source's column of such a name gets `data_` in front.
OURS = re.compile(
    "|".join(["path|prediction|(p|predicted|share)_.*", *OPTIONAL, *SEGMENT_COLUMNS]), re.I | re.S
)


def prediction_table(
    clips: pd.DataFrame, fold: str, head: str, names: Sequence[str], scores: "Tensor"
) -> pd.DataFrame:
    """A row for each of `clips`, under its index, from `scores` (clips, classes or ratings)."""
    parts = [clips[["path", "speaker"]].assign(fold=fold, head=head)]
    if is_rated(clips):
        for name, values in zip(names, scores.numpy().T, strict=True):
            parts.append(pd.DataFrame({name: clips[RATING + name], PREDICTED + name: values}))
    else:
        answers = np.array(names, dtype=object)[scores.argmax(dim=1).numpy()]
        parts.append(clips[["label"]].assign(prediction=answers))
        parts.append(
            pd.DataFrame(scores.softmax(dim=1).numpy(), clips.index, [f"p_{name}" for name in names])
        )
        if target_kind(clips) == "votes":
            parts.append(shares(clips, names).add_prefix(SHARE))
    table = pd.concat([*parts, clips[list(SEGMENT_COLUMNS)]], axis=1)
    for name, cells in (*clips[["gender", "group"]].items(), *prefixed(clips, OTHER).items()):
        while OURS.fullmatch(name) or name.lower() in map(str.lower, table):
            name = f"data_{name}"
        table[name] = cells
    return table


def ratings_in(columns: Iterable[str]) -> list[str]:
    """Those that a table with these columns predicts."""
    names = [] if "prediction" in (columns := list(columns)) else columns
    return [name for name in names if PREDICTED + name in names]


def as_csv(predictions: pd.DataFrame) -> bytes:
    """The columns of segments, and those of the source, are left out where they are empty."""
    table = predictions.assign(channel=predictions["channel"].map("{:.0f}".format, na_action="ignore"))
    optional = table.loc[:, SEGMENT_COLUMNS[0] :]
    table = table.drop(columns=optional.columns[(optional.isna() | (optional == "")).all()])
    return to_csv([table.columns, *table.itertuples(index=False)]).encode(errors="surrogateescape")


def clip_names(predictions: pd.DataFrame) -> pd.Series:
    """Each row's path, and which part of the file it is, if it is a part."""
    names = predictions["path"].astype(object)
    for column in SEGMENT_COLUMNS:
        if column in predictions:
            names = names + [f" {column}={at:.10g}" * pd.notna(at) for at in predictions[column]]
    return names


def tested_clips(predictions: pd.DataFrame, by_fold: bool = False) -> frozenset[tuple[tuple[str, ...], int]]:
    """Equal for tables that test the same clips under the same labels or ratings, each as often."""
    truths = [predictions[name].map("{:.4g}".format) for name in sorted(ratings_in(predictions))]
    columns = [clip_names(predictions), *(truths or [predictions["label"]]), *[predictions["fold"]] * by_fold]
    return frozenset(Counter(zip(*columns, strict=True)).items())


def read_predictions(path: Path) -> pd.DataFrame:
    """Ours or another tool's, without probabilities. Paths are cut to what is the same on any machine."""
    try:
        # A file name need not be valid UTF-8.
        header, *lines = from_csv(path.read_bytes().decode("utf-8-sig", "backslashreplace")) or [[]]
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file: {error}.") from None
    header = [name.strip().lower() for name in header]
    ratings = ratings_in(header)
    numbers = [name for rating in ratings for name in (rating, PREDICTED + rating)]
    required = ("path", *(numbers or LABELLED))
    if missing := [name for name in required if name not in header]:
        raise UserError(
            f"{path} lacks the column {', '.join(missing)}. It needs path, label, prediction, "
            f"between commas, and may have {', '.join(OPTIONAL)}. "
            f"For a rating, <name> and {PREDICTED}<name> replace the labels."
        )
    rows = {number: line for number, line in enumerate(lines, start=2) if any(line)}
    if not rows:
        raise UserError(f"{path} has no predictions.")
    if ragged := [number for number, line in rows.items() if len(line) != len(header)]:
        raise UserError(f"{path}, row {a_few(ragged)}, does not have the header's {len(header)} cells.")
    cells = pd.DataFrame(rows.values(), list(rows), dtype=object)
    table = pd.DataFrame(
        {name: cells[header.index(name)] if name in header else "" for name in required + OPTIONAL}
    )
    for name in (*required, "fold", "head"):
        empty = table[name] == ""
        if empty.any() and (name in required or not empty.all()):
            raise UserError(f"{path}, row {a_few(list(table.index[empty]))}, has no {name}.")
    for name in (*numbers, *set(SEGMENT_COLUMNS) & set(header)):
        try:
            table[name] = [float(cell or "nan") for cell in cells[header.index(name)]]
        except ValueError:
            raise UserError(f"In {path}, the column {name} must hold numbers.") from None
    if not np.isfinite(table[numbers].to_numpy(float)).all():
        raise UserError(f"In {path}, every rating must be a finite number.")
    return table.assign(path=table["path"].map(_short_names(set(table["path"]))))


def _short_names(paths: set[str]) -> dict[str, str]:
    """Without the suffix, and with as few folders as keep all the files apart."""
    parts = {path: re.split(r"[/\\]", re.sub(r"\.[A-Za-z]\w{1,3}$", "", path)) for path in paths}
    for depth in range(1, max(map(len, parts.values())) + 1):
        names = {path: "/".join(own[-depth:]) for path, own in parts.items()}
        if len(set(names.values())) == len(paths):
            return names
    return {path: path for path in paths}
