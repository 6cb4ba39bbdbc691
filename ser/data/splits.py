"""Folds as positions in the table, and those that a manifest or a benchmark dictates."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ser.data.links import overlaps
from ser.data.table import counts
from ser.errors import UserError, a_few

NOBODY = np.arange(0)


class Fold(NamedTuple):
    name: str
    train: np.ndarray  # positions in the table
    test: np.ndarray
    dev: np.ndarray = NOBODY  # for tuning and early stopping


@dataclass(frozen=True)
class Split:
    name: str
    words: str
    folds: list[Fold]
    notes: list[str] = field(default_factory=list)
    by_voice: bool = False  # its speakers are estimated

    def describe(self, table: pd.DataFrame) -> dict[str, object]:
        """What is said beside every score. Shared speakers are looked for, not assumed."""
        speakers = table["speaker"].to_numpy()
        if any({*speakers[f.train], *speakers[f.dev]} & set(speakers[f.test]) - {""} for f in self.folds):
            sharing = "speakers are shared"
        elif self.by_voice:
            sharing = "speakers are estimated, and some may be shared"
        else:
            sharing = "speakers may be shared" if "" in set(speakers) else "unseen speakers"
        return {
            "name": self.name,
            "folds": len(self.folds),
            "shares_speakers": sharing != "unseen speakers",
            "speakers_estimated": self.by_voice,
            "description": f"{self.words}; {sharing}",
        }


class Sides(NamedTuple):
    """A fold's masks of clips."""

    train: pd.Series
    test: pd.Series
    dev: pd.Series | None = None


def given_split(table: pd.DataFrame) -> Split | None:
    """That of the table's own `split` or `fold` column, if it has one."""
    given = [name for name in ("split", "fold") if (table[name] != "").any()]
    if not given:
        return None
    if len(given) == 2:
        raise UserError(
            "The manifest has both split and fold. Leave one out: add fold:null to data.columns, "
            "as in 'data.columns={fold:null}'."
        )
    column, sides = given[0], table[given[0]]
    if len(missing := table["path"][sides == ""]):
        raise UserError(
            f"The {column} column is empty for {a_few(list(missing))}. Fill it in for every clip."
        )
    if sides.nunique() < 2:
        raise UserError(f"The {column} column needs at least two values. It has: {counts(sides)}.")
    spread = sides.groupby(table["group"]).nunique().drop("", errors="ignore")
    if divided := list(spread.index[spread > 1]):
        raise UserError(f"The {column} column divides the groups {a_few(divided)}. Put each on one side.")
    if column == "fold":
        folds = {name: Sides(sides != name, sides == name) for name in set(sides)}
        return given_folds("given", f"the manifest's own {len(folds)} folds", table, folds)
    if not {"train", "test"} <= set(sides):
        raise UserError(
            f"The split column needs train and test, since dev is never scored. It has: {counts(sides)}."
        )
    own = Sides(sides == "train", sides == "test", sides == "dev")
    return given_folds("given", "the manifest's own split", table, {"test": own})


def given_folds(name: str, words: str, table: pd.DataFrame, sides: dict[str, Sides]) -> Split:
    """A test clip's audio is neither trained nor tuned on, and a development clip's is not trained on."""
    folds, withheld, pairs = [], 0, overlaps(table)

    def sharing_audio(clips: pd.Series) -> pd.Series:
        overlapping = np.isin(np.arange(len(table)), pairs[:, clips.to_numpy()[pairs].any(axis=0)])
        return table["copy_of"].isin(table["copy_of"][clips]) | overlapping

    for fold in sorted(sides, key=lambda fold: (len(fold), fold)):
        train, test, dev = sides[fold]
        if not test.any():
            raise UserError(f"Fold {fold} of {words} has no test clips here.")
        dev = test & False if dev is None else dev
        kept_train, kept_dev = train & ~sharing_audio(test | dev), dev & ~sharing_audio(test)
        withheld += (train | dev).sum() - (kept_train | kept_dev).sum()
        folds.append(Fold(fold, *map(np.flatnonzero, (kept_train, test, kept_dev))))
    held_out = "test or development" if any(len(fold.dev) for fold in folds) else "test"
    notes = [f"{withheld} clips that copy or overlap a {held_out} clip were kept out of training."] * bool(
        withheld
    )
    if spared := len({clip for fold in folds for clip in fold.dev}):
        notes.append(
            f"{spared} development clips serve tuning and early stopping. They are not trained on or scored."
        )
    return Split(name, words, folds, notes)
