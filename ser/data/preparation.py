"""The steps from a source to folds, which `ser check` and a run share."""

from collections.abc import Callable
from dataclasses import replace

from ser.data import check
from ser.data.protocols import Protocol, Split
from ser.data.selection import Selection
from ser.data.table import Clips, Source

MOST_SPEAKERS_LISTED = 12


def prepare(
    source: Source,
    selection: Selection,
    protocol: Protocol,
    show: Callable[[str], None],
    all_speakers: bool = False,
) -> tuple[Clips, Split]:
    """The clips with every note on them, and their folds. They are shown before a split can be refused."""
    clips = protocol.gather(selection.read(source), selection)
    clips = replace(clips, notes=clips.notes + check.warnings(clips.table))
    show(check.overview(clips.table, "label") + "\n")
    if all_speakers or 1 < clips.table["speaker"].nunique() <= MOST_SPEAKERS_LISTED:
        show(check.overview(clips.table, "speaker") + "\n")
    for message in clips.messages():
        show(message)
    # In the order of their content, so that neither file names nor row order can change a result.
    table = clips.table.sort_values(["content", "label", "speaker"])
    split = protocol.split(table)
    for note in split.notes:
        show(note)
    return Clips(table, clips.notes + split.notes, clips.bad), split
