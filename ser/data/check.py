"""What a user should know about a table of clips before trusting a score on it."""

import pandas as pd

from ser.data.messages import shortened
from ser.data.table import RATING, is_rated, name_of, prefixed, recordings
from ser.errors import a_few
from ser.support import progress

# How far from guessing the commonest label, towards always being right, the speaker alone may get.
GIVEAWAY = 0.7


def overview(table: pd.DataFrame, column: str) -> str:
    """Clips and minutes for each label or speaker, and how many of the other each has."""
    if is_rated(table):
        return _rated_overview(table, column)
    other = "speaker" if column == "label" else "label"
    rows = [
        (name or "(unknown)", len(clips), f"{clips['seconds'].sum() / 60:.1f}", len(set(clips[other]) - {""}))
        for name, clips in table.groupby(column)
    ]
    return progress.table((column, "clips", "minutes", f"{other}s"), rows)


def _rated_overview(table: pd.DataFrame, column: str) -> str:
    ratings = prefixed(table, RATING)
    if column == "speaker":
        groups = ratings.groupby(table["speaker"])
        means = [(name or "(unknown)", len(own), *map("{:.3g}".format, own.mean())) for name, own in groups]
        return progress.table(("speaker", "clips", *(f"mean {name}" for name in ratings)), means)
    rows = [
        (name, len(own), *map("{:.3g}".format, own.agg(["mean", "std", "min", "max"])))
        for name, own in ratings.items()
    ]
    return progress.table(("rating", "clips", "mean", "deviation", "least", "most"), rows)


def warnings(table: pd.DataFrame) -> list[str]:
    return [*_duplicates(table), *_giveaway(table)]


def _duplicates(table: pd.DataFrame) -> list[str]:
    alike, conflicting = [], []
    for _, copies in table[table.duplicated("copy_of", keep=False)].groupby("copy_of", sort=False):
        names = [name_of(recording) for recording in recordings(copies)]
        if copies["label"].nunique() == 1:
            alike.append(" = ".join(names))
        else:
            conflicting.append(
                " = ".join(f"{n} ({label})" for n, label in zip(names, copies["label"], strict=True))
            )
    found = {"Duplicate recordings": alike, "Duplicate recordings with different labels": conflicting}
    return [
        f"{what}, kept on one side of every split: {shortened(sets)}." for what, sets in found.items() if sets
    ]


def _giveaway(table: pd.DataFrame) -> list[str]:
    known = table[(table["speaker"] != "") & table.duplicated("speaker", keep=False)]
    if known["label"].nunique() < 2:
        return []
    by_speaker = known.groupby(["speaker", "label"]).size().groupby("speaker")
    predicted = by_speaker.max().sum() / len(known)
    guessed = known["label"].value_counts().max() / len(known)
    found = []
    if predicted - guessed > GIVEAWAY * (1 - guessed):
        found.append(
            f"The speaker gives the label away: it alone predicts {predicted:.0%} of the labels, and "
            f"{(by_speaker.size() == 1).sum()} of {by_speaker.ngroups} speakers have one label only. "
            "A score on folds that share speakers mostly measures telling voices apart."
        )
    voices = table.groupby("label")["speaker"].nunique()
    if table["speaker"].nunique() > 1 and (lonely := list(voices.index[voices == 1])):
        found.append(
            f"Only one speaker has {a_few(lonely)}, which therefore cannot be recognised in a new voice."
        )
    return found
