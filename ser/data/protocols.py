"""Ways to divide the table into training and test clips. None divides a group, or copies of a recording."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ser.data.links import linked, overlaps
from ser.data.subset import Subset
from ser.data.table import Clips, counts
from ser.data.voices import estimate_voices, has_no_speakers
from ser.errors import UserError, a_few
from ser.support.folds import stratified
from ser.support.settings import Configured, Folds, ProperFraction, Seed

ONE_GROUP = "Segments of one file are one group, unless a group column says otherwise."

ESTIMATED = (
    "No speakers are known, so they were estimated: clips that sound alike stay on one side. "
    "The score is only near what new voices will get. Name the speakers for a true one, "
    "or set protocol=kfold to test known voices."
)
ONE_VOICE = (
    "No speakers are known, and all clips of a label sound like one voice, so the folds are random. "
    "The score may measure telling voices apart."
)


class Fold(NamedTuple):
    name: str
    train: np.ndarray  # positions in the table
    test: np.ndarray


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
        if any(set(speakers[fold.train]) & set(speakers[fold.test]) - {""} for fold in self.folds):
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


class Protocol(Configured):
    def gather(self, clips: Clips, subset: Subset) -> Clips:
        """The run's clips, with any that the protocol brings."""
        return clips

    def training_data(self, name: str) -> str:
        """What a model of the data called `name` is trained on."""
        return name

    def divide(self, table: pd.DataFrame) -> Split:
        raise NotImplementedError

    def split(self, table: pd.DataFrame) -> Split:
        """The table's own `split` or `fold` column decides, if it has one."""
        sizes = table["label"].value_counts()
        if len(sizes) < 2 or sizes.min() < 2:
            raise UserError(
                "Training needs at least two labels, each with at least two clips. "
                f"There are: {counts(table['label']) or 'no clips'}."
            )
        split = _given_split(table) or self.divide(table)
        for fold in split.folds:
            if (labels := table["label"].iloc[fold.train]).nunique() < 2:
                raise UserError(
                    f"Fold {fold.name} would train on under two labels ({counts(labels) or 'no clips'}). "
                    f"Add clips from more speakers. There are: {counts(table['label'])}."
                )
        return replace(split, notes=split.notes + [ESTIMATED] * split.by_voice + _untrained(table, split))


class BySpeaker(Protocol):
    """No speaker on both sides: a fold for each speaker, or `folds` groups if there are more."""

    def __init__(self, folds: Folds = 10, seed: Seed = 0) -> None:
        self.folds, self.seed = folds, seed

    def divide(self, table: pd.DataFrame) -> Split:
        if has_no_speakers(table):
            return self._by_voice(table)
        units = _speaker_units(table)
        count = units.max() + 1
        if count > self.folds:
            folds = _folds(_stratified(table, units, self.folds, self.seed))
            return Split("speaker", f"{len(folds)} folds by speaker", folds)
        whole = count == table["speaker"].nunique()
        return Split(
            "speaker", "each speaker left out" if whole else f"{count} folds by speaker", _folds(units)
        )

    def _by_voice(self, table: pd.DataFrame) -> Split:
        if (voices := estimate_voices(table)).max() == 0:
            raise UserError(f"All {len(table)} clips are in one group, so none can be held out. {ONE_GROUP}")
        folds = _folds(
            voices if voices.max() < self.folds else _stratified(table, voices, self.folds, self.seed)
        )
        if all(table["label"].iloc[fold.train].nunique() > 1 for fold in folds):
            return Split("speaker", f"{len(folds)} folds by similar voices", folds, by_voice=True)
        units = linked(table, also=["alias"])
        most = min(self.folds, table["label"].value_counts().max(), units.max() + 1)
        return replace(_random_folds(table, units, int(most), self.seed), notes=[ONE_VOICE])


class KFold(Protocol):
    """Random folds with equal shares of each label. Speakers are on both sides, which flatters a score."""

    def __init__(self, folds: Folds = 10, seed: Seed = 0) -> None:
        self.folds, self.seed = folds, seed

    def divide(self, table: pd.DataFrame) -> Split:
        units = linked(table)
        if min(table["label"].value_counts().min(), units.max() + 1) < self.folds:
            raise UserError(
                f"{self.folds} folds need as many clips of each label, and as many separate recordings. "
                f"There are: {counts(table['label'])}, in {units.max() + 1} groups. "
                f"Lower protocol.folds, or add clips. {ONE_GROUP}"
            )
        return _random_folds(table, units, self.folds, self.seed)


class Holdout(Protocol):
    """One split. The share `unused` is on neither side, for papers that set a validation part aside."""

    def __init__(
        self,
        test: ProperFraction = 0.2,
        unused: ProperFraction = 0,
        unseen_speakers: bool = True,
        seed: Seed = 0,
    ) -> None:
        if test == 0 or test + unused >= 1:
            raise UserError("protocol.test must be above 0, and with protocol.unused below 1.")
        self.test, self.unused, self.unseen_speakers, self.seed = test, unused, unseen_speakers, seed

    def divide(self, table: pd.DataFrame) -> Split:
        if not self.unseen_speakers:
            return self._split(table, linked(table))
        if not has_no_speakers(table):
            split = self._split(table, _speaker_units(table))
            held, speakers = table["speaker"].iloc[split.folds[0].test], table["speaker"].nunique()
            return replace(split, words=f"one split, {held.nunique()} of {speakers} speakers held out")
        # Groups of voices differ in size, so they are taken until the shares of the clips are reached.
        voices = estimate_voices(table)
        order = np.random.default_rng(self.seed).permutation(voices.max() + 1)
        reached = np.bincount(voices)[order].cumsum()[:-1] / len(table)
        if len(reached):
            tested, rank = abs(reached - self.test).argmin(), order.argsort()[voices]
            unused = max(tested, abs(reached - self.test - self.unused).argmin())
            fold = Fold("1", np.flatnonzero(rank > unused), np.flatnonzero(rank <= tested))
            if table["label"].iloc[fold.train].nunique() > 1:
                return Split("holdout", _held_out(fold, table) + " by similar voices", [fold], by_voice=True)
        return replace(self._split(table, linked(table, also=["alias"])), notes=[ONE_VOICE])

    def _split(self, table: pd.DataFrame, units: np.ndarray) -> Split:
        # Units are shuffled, within their label where they have one, and cut at the wanted shares.
        labels = table["label"].groupby(units)
        strata = labels.first() if (labels.nunique() == 1).all() else labels.first().map(lambda _: "")
        shuffled = strata.sample(frac=1, random_state=self.seed)
        within = shuffled.groupby(shuffled)
        rank, size = (
            column.sort_index().to_numpy()[units] for column in (within.cumcount(), within.transform("size"))
        )
        tested = np.minimum(np.maximum(1, np.round(self.test * size)), size - 1)
        unused = np.minimum(np.round(self.unused * size), size - 1 - tested)
        fold = Fold("1", np.flatnonzero(rank >= tested + unused), np.flatnonzero(rank < tested))
        if len(fold.test) == 0:
            raise UserError(
                f"Too few separate recordings or speakers to hold any out: {counts(table['label'])}."
            )
        return Split("holdout", _held_out(fold, table), [fold])


def _held_out(fold: Fold, table: pd.DataFrame) -> str:
    return f"one split, {len(fold.test) / len(table):.0%} of the clips held out"


def _untrained(table: pd.DataFrame, split: Split) -> list[str]:
    """A note for each label that is tested where it was not trained on."""
    lacking: dict[str, dict[str, int]] = defaultdict(dict)
    for fold in split.folds:
        tested = table["label"].iloc[fold.test]
        for label, clips in tested[~tested.isin(table["label"].iloc[fold.train])].value_counts().items():
            lacking[str(label)][fold.name] = clips
    return [
        f"The label {label} has no training clips"
        + f" in fold {a_few(list(folds))}" * (len(split.folds) > 1)
        + f", so {sum(folds.values())} test clips cannot be got right, and count as wrong."
        for label, folds in sorted(lacking.items())
    ]


def _speaker_units(table: pd.DataFrame) -> np.ndarray:
    """Like `linked`, with each speaker whole, numbered in the order of the speakers' names."""
    if len(missing := table["path"][table["speaker"] == ""]):
        raise UserError(
            f"{len(missing)} of {len(table)} clips have no speaker: {a_few(list(missing))}. "
            "Words such as NA and unknown count as none. "
            "Name them, or use protocol=kfold, whose folds share speakers."
        )
    units = linked(table, also=["speaker"])
    if units.max() == 0:
        why = ", linked by groups or duplicates" if table["speaker"].nunique() > 1 else ""
        raise UserError(
            f"Testing on unseen speakers needs at least two separate speakers. There are: "
            f"{counts(table['speaker'])} clips{why}. Add speakers, or use protocol=kfold."
        )
    return pd.factorize(table["speaker"].groupby(units).transform("min"), sort=True)[0]


def _random_folds(table: pd.DataFrame, units: np.ndarray, count: int, seed: int) -> Split:
    folds = _folds(_stratified(table, units, count, seed))
    return Split("kfold", f"{len(folds)} random stratified folds", folds)


def _stratified(table: pd.DataFrame, units: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """(clips,) each clip's fold, with units whole and labels spread as evenly as that allows."""
    labels = pd.factorize(table["label"], sort=True)[0]
    if np.bincount(labels).max() < folds:
        raise UserError(f"Too few clips for {folds} folds: {counts(table['label'])}. Lower protocol.folds.")
    return stratified(labels, units, folds, seed)


def _folds(assigned: np.ndarray) -> list[Fold]:
    return [
        Fold(str(number), np.flatnonzero(assigned != value), np.flatnonzero(assigned == value))
        for number, value in enumerate(np.unique(assigned), start=1)
    ]


def _given_split(table: pd.DataFrame) -> Split | None:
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
    if column == "split":
        words, names = "the manifest's own split", {"test"}
    else:
        words, names = f"the manifest's own {sides.nunique()} folds", set(sides)
    return given_folds("given", words, table, {name: (sides != name, sides == name) for name in names})


def given_folds(
    name: str, words: str, table: pd.DataFrame, sides: dict[str, tuple[pd.Series, pd.Series]]
) -> Split:
    """From each fold's masks of training and test clips. A test clip's audio is not trained on."""
    folds, withheld, pairs = [], 0, overlaps(table)
    for fold in sorted(sides, key=lambda fold: (len(fold), fold)):
        train, test = sides[fold]
        if not test.any():
            raise UserError(f"Fold {fold} of {words} has no test clips here.")
        copies = train & table["copy_of"].isin(table["copy_of"][test])
        copies |= train & np.isin(np.arange(len(table)), pairs[:, test.to_numpy()[pairs].any(axis=0)])
        withheld += copies.sum()
        folds.append(Fold(fold, np.flatnonzero(train & ~copies), np.flatnonzero(test)))
    note = f"{withheld} clips that copy or overlap a test clip were kept out of training."
    return Split(name, words, folds, [note] if withheld else [])
