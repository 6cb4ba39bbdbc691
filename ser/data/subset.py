"""From the clips that a source lists to those that a run uses: labelled, read, and in the wanted subset."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ser.data import annotations
from ser.data.measurement import Listener, measure
from ser.data.table import BLANKS, OTHER, VOTES, Clips, Source, counts
from ser.data.twins import as_spelt, refuse_twin_labels, refuse_twin_names
from ser.data.voices import may_need_voices
from ser.errors import UserError, a_few
from ser.parts.description import digest
from ser.support.settings import Configured, Count, NonNegative, Positive, Seed, checked

GENDERS = {"f": "female", "woman": "female", "w": "female", "m": "male", "man": "male"}


class Subset(Configured):
    """`label_map` renames or merges labels, and drops those that it maps to None. The rest follows it.

    `ratings` names numeric columns to predict. `votes` gives each label's column of counts or shares, or
    lists columns that are named like their labels; True takes the source's own.
    """

    def __init__(
        self,
        label_map: dict[str, str | None] | list[tuple[str, str | None]] | None = None,
        emotions: list[str] | None = None,
        min_seconds: NonNegative | None = None,
        max_seconds: Positive | None = None,
        sample: dict[str, Count] | list[tuple[str, Count]] | None = None,
        sample_per_gender: bool = False,
        sample_seed: Seed = 0,
        target: Literal["label", "gender", "majority"] = "label",
        on_bad: Literal["stop", "skip"] = "stop",
        ratings: list[str] | None = None,
        votes: dict[str, str] | list[Any] | bool | None = None,
        soft_labels: bool = True,
    ) -> None:
        if isinstance(votes, list):
            pairs = [[each, each] if isinstance(each, str) else each for each in votes]
            votes = dict(checked("votes", pairs, list[tuple[str, str]]))
        self.ratings, self.votes, self.soft_labels = ratings or [], votes or {}, soft_labels
        if self.ratings and (self.votes or target != "label"):
            raise UserError("ratings are the target, so leave out data.votes and data.target.")
        if (target == "majority" and not self.votes) or (target == "gender" and self.votes):
            raise UserError(f"target={target} {'takes no' if self.votes else 'needs'} data.votes.")
        self.label_map, self.emotions = dict(label_map or {}), emotions
        self.shortest, self.longest = min_seconds or 0, max_seconds or np.inf
        self.sample = dict(sample or {})
        self.sample_per_gender, self.sample_seed = sample_per_gender, sample_seed
        self.target, self.on_bad = target, on_bad

    def read(self, source: Source) -> Clips:
        """The usable clips, in the source's order. Bad ones stop the run, unless `on_bad` is "skip"."""
        return self.measured(self.labelled(source))

    def labelled(self, source: Source) -> Clips:
        """The clips that have a wanted label. No audio is read yet."""
        votes = dict(source.votes if self.votes is True else self.votes)
        if self.votes and not votes:
            raise UserError(
                "These data have no votes of their own. Name columns: 'data.votes={anger:A,neutral:N}'"
            )
        listed = (
            source.clips_with([*self.ratings, *votes.values()]) if self.ratings or votes else source.clips()
        )
        source.check_files()
        self._refuse_bad(listed)
        table, notes = self._annotated(listed, votes)
        known = [*table["label"].unique(), *votes]
        mapping = dict(
            zip(as_spelt("data.label_map", self.label_map, known), self.label_map.values(), strict=True)
        )
        is_labelled = table["label"] != ""
        labels = table["label"].map(lambda label: mapping.get(label, label) or "")
        if dropped := ((labels == "") & is_labelled).sum():
            notes.append(f"data.label_map dropped {dropped} clips.")
        genders = table["gender"].map(lambda cell: GENDERS.get(cell.lower(), cell.lower()))
        table = table.assign(label=labels, gender=genders.where(genders.isin(GENDERS.values()), ""))
        table = table[(labels != "") | ~is_labelled]
        for name, wanted in (("data.emotions", self.emotions), ("data.sample", self.sample)):
            if wanted:
                table = table[table["label"].isin(as_spelt(name, wanted, table["label"]))]
        for column in ("speaker", "group"):
            table = table.assign(**{column: table[column].map(lambda n: "" if n.lower() in BLANKS else n)})
        if 0 < (alone := (table["group"] == "").sum()) < len(table):
            notes.append(
                f"{alone} of {len(table)} clips have no group. Merged cells fill only their first row."
            )
        if not self.ratings:
            notes += annotations.rating_hint(table["label"])
            refuse_twin_labels(table["label"].unique(), known, mapping)
        if votes:
            table = _with_votes_renamed(table, mapping, notes)
        refuse_twin_names(table)
        return Clips(table, notes, listed.bad)

    def _annotated(self, listed: Clips, votes: dict[str, str]) -> tuple[pd.DataFrame, list[str]]:
        """The rows that have a target, with their ratings or votes as numbers, and the notes so far."""
        table, notes = listed.table, list(listed.notes)
        if self.ratings:
            table, more = annotations.with_ratings(listed, self.ratings)
            return table, notes + more
        if votes:
            counts = annotations.vote_counts(listed, votes, self.label_map)
            is_open = (table["label"] == "") | (self.target == "majority")
            labels, more = annotations.majority(counts[is_open])
            table, notes = table.assign(label=table["label"].mask(is_open, labels)), notes + more
            table = pd.concat([table, counts.add_prefix(VOTES)], axis=1)
        if unlabelled := (table["label"] == "").sum():
            notes.append(f"Left out {unlabelled} clips without a label.")
        return table[table["label"] != ""], notes

    def measured(self, clips: Clips, listen: Listener | None = None) -> Clips:
        """Those of `labelled` that are usable and wanted. `listen` is handed the sound of each of them."""
        notes = list(clips.notes)
        read = partial(measure, shortest=self.shortest, longest=self.longest, stops=self.on_bad == "stop")
        # A sample is known only once all clips are read, and may be a small part of them.
        unnamed = not listen and may_need_voices(clips.table)
        table, bad = read(clips.table, listen=None if self.sample else listen, wants_timbre=unnamed)
        bad = clips.bad | bad
        self._refuse_bad(Clips(table, bad=bad))
        within = table["seconds"].between(self.shortest, self.longest)
        if not within.all():
            notes.append(f"Left out {(~within).sum()} clips outside data.min_seconds and data.max_seconds.")
        table = self._sampled(table[within])
        if listen and self.sample:
            table, _ = read(table, listen=listen)
        elif (
            not (listen or unnamed) and len(table) and may_need_voices(table)
        ):  # too few of a speaker are left
            table, _ = read(table, wants_timbre=True)
        if self.target == "gender":
            if (table["gender"] == "").any():
                raise UserError("data.target=gender needs every clip's gender, as female or male.")
            table = table.assign(label=table["gender"])
        if self.ratings and table["label"].any():  # they have served to choose clips
            table = table.assign(**{OTHER + "label": table["label"]}, label="")
        return Clips(table.reset_index(drop=True), notes, bad)

    def _refuse_bad(self, clips: Clips) -> None:
        if clips.bad and clips.table.empty:
            raise UserError(f"{clips.describe_bad()}\nThat leaves none.")
        if clips.bad and self.on_bad == "stop":
            raise UserError(f"{clips.describe_bad()}\nFix or remove them, or set data.on_bad=skip")

    def _sampled(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.sample:
            return table
        random = np.random.default_rng(self.sample_seed)
        chosen: list[int] = []
        wanted = list(
            zip(as_spelt("data.sample", self.sample, table["label"]), self.sample.values(), strict=True)
        )
        for gender in ("female", "male") if self.sample_per_gender else (None,):
            pool = table[table["gender"] == gender] if gender else table
            for label, count in sorted(wanted):
                rows = pool.index[pool["label"] == label]
                if len(rows) < count:
                    raise UserError(
                        f"data.sample asks for {count} {gender or 'usable'} clips of {label}. "
                        f"There are: {counts(pool['label']) or 'none'}."
                    )
                chosen.extend(random.choice(rows, count, replace=False))
        return table.loc[sorted(chosen)].assign(drawn_from=digest(sorted(table["content"] + table["label"])))


def _with_votes_renamed(
    table: pd.DataFrame, mapping: dict[str, str | None], notes: list[str]
) -> pd.DataFrame:
    """Adds to `notes` the labels whose votes do not count."""
    names = {
        name: mapping.get(label := name.removeprefix(VOTES), label)
        for name in table
        if name.startswith(VOTES)
    }
    labels, voted = set(table["label"]), set(filter(None, names.values()))
    if unvoted := sorted(labels - voted):
        raise UserError(
            f"data.votes has no column for the label {a_few(unvoted)}; it has {a_few(sorted(voted), 12)}. "
            "Spell them alike, or score against the votes alone with data.target=majority"
        )
    if unused := sorted(voted - labels):
        notes.append(f"No clip has the label {a_few(unused)}, so such votes do not count.")
    table = table.drop(columns=[name for name, label in names.items() if not label])
    return table.rename(columns={name: VOTES + label for name, label in names.items() if label})
