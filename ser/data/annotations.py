"""Ratings and listeners' votes, from a source's further columns to numbers."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ser.data.locating import composed
from ser.data.messages import setting
from ser.data.table import BLANKS, OTHER, RATING, SEGMENT_COLUMNS, VOTES, Clips, prefixed
from ser.errors import UserError, a_few

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
LARGEST = 1e15  # its square is still a float32
# Tables of predictions have such columns already.
TAKEN = re.compile(
    "|".join(["path|speaker|gender|group|fold|head|prediction|error|predicted_.*", *SEGMENT_COLUMNS]), re.I
)
MOST_NUMBERED_CLASSES = 10


def plain_heading(heading: str) -> str:
    return composed(" ".join(heading.strip().strip('"').split()).casefold())


def column(where: str, name: str, clips: Clips) -> pd.Series:
    """The text of a further column, in any letter case, or of `label`, `speaker`, `gender` or `group`."""
    table = clips.table
    known = {name: table[name] for name in ("label", "speaker", "gender", "group") if table[name].any()}
    known |= {plain_heading(heading): cells for heading, cells in prefixed(table, OTHER).items()}
    if plain_heading(name) not in known:
        advice = [f"Choose from: {', '.join(sorted(known))}."] * bool(known) + clips.notes
        raise UserError(" ".join([f"{where}: the data have no column '{name}'.", *advice]))
    return known[plain_heading(name)]


def as_number(cell: str) -> float:
    """NaN if it is none. A decimal comma and a percent sign count."""
    text = cell.replace("−", "-").removesuffix("%").rstrip()
    is_number = NUMBER.fullmatch(text)
    return float(text.replace(",", ".")) / (100 if cell.endswith("%") else 1) if is_number else np.nan


def _numbers(where: str, name: str, clips: Clips) -> pd.Series:
    """NaN for a blank."""
    cells = column(where, name, clips)
    values = cells.map(as_number).astype(float)
    is_wrong = ~(values.abs() < LARGEST) & ~cells.str.lower().isin({"", *BLANKS})
    for cell, path in zip(cells[is_wrong], clips.table["path"][is_wrong], strict=True):
        raise UserError(f"{where}: {name} is '{cell}' for {path}. Give a number, or leave the cell empty.")
    has_comma = cells.str.contains(",", regex=False)
    # 1,200 is suspect beside 850, and plainly a decimal beside 3.
    may_be_thousands = cells[has_comma].str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").all()
    if may_be_thousands and values[~has_comma].abs().max() > 10 * values[has_comma].abs().max():
        cell = cells[has_comma].iloc[0]
        raise UserError(f"{where}: {name} has {cell}, whose comma may mark thousands. Write it without one.")
    return values


def with_ratings(clips: Clips, names: Iterable[str]) -> tuple[pd.DataFrame, list[str]]:
    """The clips that have every rating, and a note on the others."""
    named = {plain_heading(name): name for name in names}
    if taken := [name for name in named.values() if TAKEN.fullmatch(name)]:
        raise UserError(f"data.ratings: a rating cannot be called '{taken[0]}'. Rename that column.")
    values = pd.DataFrame({RATING + name: _numbers("data.ratings", name, clips) for name in named.values()})
    used = [
        name for name in clips.table if plain_heading(name).removeprefix(OTHER) in named and OTHER in name
    ]
    table = pd.concat([clips.table.drop(columns=used), values], axis=1)[values.notna().all(axis=1)]
    if table.empty:
        raise UserError(f"data.ratings: no clip has a number for each of {a_few(list(named.values()))}.")
    left = len(values) - len(table)
    return table.assign(label="") if "label" in named else table, [
        f"Left out {left} clips that lack a rating."
    ] * bool(left)


def vote_counts(clips: Clips, columns: Mapping[str, str], renamed: Mapping[str, str | None]) -> pd.DataFrame:
    """(clips, labels), in the order of `columns`. Labels that `renamed` merges are added up."""
    counts = pd.DataFrame({label: _numbers("data.votes", name, clips) for label, name in columns.items()})
    if len(set(map(plain_heading, columns.values()))) < max(2, len(columns)):
        raise UserError("data.votes needs at least two labels, each with a column of its own.")
    if (is_negative := (counts < 0).any(axis=1)).any():
        raise UserError(f"data.votes: {clips.table['path'][is_negative].iloc[0]} has a negative count.")
    first: dict[str, str] = {}  # merged labels go by the first of them, which `renamed` then renames
    merged = [first.setdefault(renamed.get(label, label) or f"\0{label}", label) for label in columns]
    return counts.fillna(0).T.groupby(merged, sort=False).sum().T


def majority(counts: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """Each clip's label, "" without a vote, and a note on ties."""
    most = counts.max(axis=1)
    tied = ((counts.eq(most, axis=0).sum(axis=1) > 1) & (most > 0)).sum()
    note = f"{tied} clips have tied votes. Their majority is the tied label that data.votes names first."
    return counts.idxmax(axis=1).where(most > 0, "").astype(object), [note] * bool(tied)


def shares(table: pd.DataFrame, classes: Iterable[str]) -> pd.DataFrame:
    """(clips, classes), of the votes for those classes. A clip without any counts for its label."""
    counts = prefixed(table, VOTES).reindex(columns=list(classes), fill_value=0.0)
    own = table["label"].to_numpy()[:, None] == counts.columns.to_numpy()
    return counts.div(counts.sum(axis=1), axis=0).where(lambda found: found.notna(), own.astype(float))


def rating_hint(labels: pd.Series) -> list[str]:
    """A note if the labels are many numbers. It is an error where they could not be classes anyway."""
    sizes = labels.value_counts()
    if len(sizes) <= MOST_NUMBERED_CLASSES or sizes.index.map(as_number).isna().any():
        return []
    hint = (
        f"The labels are {len(sizes)} different numbers, and each would be a class of its own. "
        f"To predict them as a rating, set {setting('data.ratings', '[label]')}"
    )
    if sizes.min() < 2:
        raise UserError(hint)
    return [hint]
