"""The table of clips that every source becomes. Nothing downstream knows where it came from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from ser.audio.recording import Recording
from ser.data.messages import shortened
from ser.support.settings import Configured

TEXT_COLUMNS = ("path", "label", "speaker", "gender", "group", "split", "fold")  # "" where not known
SEGMENT_COLUMNS = ("channel", "start", "end")  # NaN for all of it
# Reading the audio adds the fields of a `Measurement`; `copy_of`, the least `content` among a clip's copies;
# and `alias`, a speaker's name that is not trusted. A sample adds `drawn_from`, a digest.
# These begin the names of a source's further columns, as text, and of the numbers that are read from them.
OTHER, RATING, VOTES = "other:", "rating:", "votes:"
DEV_NAMES = ("dev", "val", "valid", "validation", "devel", "development")
# What people and programs write for "not known". A label may really be spelt so.
BLANKS = {"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


def make_table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    rows = list(rows)
    text = {name: pd.Series([str(row.get(name, "")) for row in rows], dtype=object) for name in TEXT_COLUMNS}
    numbers = {name: pd.Series([row.get(name) for row in rows], dtype=float) for name in SEGMENT_COLUMNS}
    names = dict.fromkeys(name for row in rows for name in row if name.startswith(OTHER))
    others = {name: pd.Series([row.get(name, "") for row in rows], dtype=object) for name in names}
    return pd.DataFrame(text | numbers | others)


def prefixed(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """The columns whose names begin with `prefix`, without it."""
    names = [name for name in table if name.startswith(prefix)]
    return table[names].rename(columns=lambda name: name.removeprefix(prefix))


def is_rated(table: pd.DataFrame) -> bool:
    """If so, every label is empty."""
    return any(name.startswith(RATING) for name in table)


def target_kind(table: pd.DataFrame) -> str:
    has_votes = any(name.startswith(VOTES) for name in table)
    return "ratings" if is_rated(table) else "votes" if has_votes else "classes"


def target_columns(table: pd.DataFrame) -> list[str]:
    """Those of ratings and votes."""
    return [name for name in table if name.startswith((RATING, VOTES))]


def can_teach(clips: pd.DataFrame) -> bool:
    """Whether there are two labels to tell apart, or two values of each rating."""
    return bool(((prefixed(clips, RATING) if is_rated(clips) else clips[["label"]]).nunique() > 1).all())


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Several sources' rows, with "" in the further columns that a source lacks, and no votes."""
    table = pd.concat(tables, ignore_index=True)
    blanks = {name: "" for name in table if name.startswith(OTHER)}
    return table.fillna(blanks | {name: 0.0 for name in table if name.startswith(VOTES)})


def recordings(table: pd.DataFrame) -> list[Recording]:
    segments = table[list(SEGMENT_COLUMNS)].astype(object).where(table[list(SEGMENT_COLUMNS)].notna(), None)
    return [
        Recording(Path(path), None if channel is None else int(channel), start, end)
        for path, (channel, start, end) in zip(table["path"], segments.to_numpy(), strict=True)
    ]


def name_of(recording: Recording) -> str:
    name = str(recording.source)
    if recording.start is not None or recording.end is not None:
        end = "the end" if recording.end is None else f"{recording.end:g} s"
        name += f" [{recording.start or 0:g} s to {end}]"
    return name if recording.channel is None else f"{name} [channel {recording.channel}]"


def plain_number(cell: str) -> str:
    """A whole number without the zeros that spreadsheets add, as in 03 or 3.0. Other text stays as it is."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", cell)


def counts(column: pd.Series) -> str:
    """Such as "anger 31, fear 29"."""
    return ", ".join(f"{name} {count}" for name, count in sorted(column.value_counts().items()))


@dataclass(frozen=True)
class Clips:
    """A table, and what its user should be told. Both are recorded with the results."""

    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    bad: dict[str, str] = field(default_factory=dict)  # an unusable clip's name -> why

    def describe_bad(self) -> str:
        listed = shortened([f"{name} {why}" for name, why in self.bad.items()], "\n  ")
        return f"{len(self.bad)} clips cannot be used:\n  {listed}"

    def messages(self) -> list[str]:
        """The notes, and then the bad clips."""
        return [*self.notes, self.describe_bad()] if self.bad else list(self.notes)


class Source(Configured):
    """Lists clips without reading them."""

    synthetic = False
    votes: ClassVar[Mapping[str, str]] = {}  # each label's column, for `data.votes=true`

    def clips(self) -> Clips:
        raise NotImplementedError

    def clips_with(self, columns: Sequence[str]) -> Clips:
        """For a target that is in these further columns, so that no label is needed."""
        return self.clips()

    def check_files(self) -> None:
        """After `clips`, refuses a list that as a whole points to the wrong place."""
