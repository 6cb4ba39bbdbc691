"""Ways to divide the table into training and test clips. None divides a group, or copies of a recording."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from ser.data.links import linked
from ser.data.splits import Fold, Split, given_split
from ser.data.subset import Subset
from ser.data.table import Clips, can_teach, counts, is_rated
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
        if not is_rated(table) and (len(sizes) < 2 or sizes.min() < 2):
            raise UserError(
                "Training needs at least two labels, each with at least two clips. "
                f"There are: {_sizes(table)}."
            )
        split = given_split(table) or self.divide(table)
        for fold in split.folds:
            if not can_teach(clips := table.iloc[fold.train]):
                what = "values of a rating" if is_rated(table) else "labels"
                raise UserError(
                    f"Fold {fold.name} would train on under two {what} ({_sizes(clips)}). "
                    f"Add clips from more speakers. There are: {_sizes(table)}."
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
        if all(can_teach(table.iloc[fold.train]) for fold in folds):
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
                f"There are: {_sizes(table)}, in {units.max() + 1} groups. "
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
            if can_teach(table.iloc[fold.train]):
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
            raise UserError(f"Too few separate recordings or speakers to hold any out: {_sizes(table)}.")
        return Split("holdout", _held_out(fold, table), [fold])


def _sizes(table: pd.DataFrame) -> str:
    return f"{len(table)} clips" if is_rated(table) else counts(table["label"]) or "no clips"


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
        raise UserError(f"Too few clips for {folds} folds: {_sizes(table)}. Lower protocol.folds.")
    return stratified(labels, units, folds, seed)


def _folds(assigned: np.ndarray) -> list[Fold]:
    return [
        Fold(str(number), np.flatnonzero(assigned != value), np.flatnonzero(assigned == value))
        for number, value in enumerate(np.unique(assigned), start=1)
    ]
