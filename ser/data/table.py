"""The table of clips that every source becomes. Nothing downstream knows where it came from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ser.audio.recording import Recording
from ser.data.messages import shortened
from ser.support.settings import Configured

TEXT_COLUMNS = ("path", "label", "speaker", "gender", "group", "split", "fold")  # "" where not known
SEGMENT_COLUMNS = ("channel", "start", "end")  # NaN for all of it
# Reading the audio adds the fields of a `Measurement`; `copy_of`, the least `content` among a clip's copies;
# and `alias`, a speaker's name that is not trusted. A sample adds `drawn_from`, a digest.
# What people and programs write for "not known". A label may really be spelt so.
BLANKS = {"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


def make_table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    rows = list(rows)
    text = {name: pd.Series([str(row.get(name, "")) for row in rows], dtype=object) for name in TEXT_COLUMNS}
    numbers = {name: pd.Series([row.get(name) for row in rows], dtype=float) for name in SEGMENT_COLUMNS}
    return pd.DataFrame(text | numbers)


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

    def clips(self) -> Clips:
        raise NotImplementedError

    def check_files(self) -> None:
        """After `clips`, refuses a list that as a whole points to the wrong place."""
