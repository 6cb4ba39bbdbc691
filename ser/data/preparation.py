"""The steps from a source to folds, which `ser check` and a run share."""

from collections.abc import Callable
from dataclasses import replace

from ser.data import check
from ser.data.corpora import Corpus
from ser.data.links import with_copies_found
from ser.data.protocols import Protocol
from ser.data.shortcuts import shortcuts
from ser.data.speaker_names import suggest_speakers
from ser.data.splits import Split
from ser.data.subset import Subset
from ser.data.table import Clips, Source, target_columns
from ser.data.voices import has_no_speakers, lacks_speakers
from ser.errors import a_few
from ser.support.strings import python_strings

MOST_SPEAKERS_LISTED = 12


@python_strings()
def prepare(
    source: Source,
    subset: Subset,
    protocol: Protocol,
    show: Callable[[str], None],
    all_speakers: bool = False,
) -> tuple[Clips, Split]:
    """The clips with every note on them, and their folds. They are shown before a split can be refused."""
    own = subset.read(source)
    if not isinstance(source, Corpus) and not has_no_speakers(own.table) and lacks_speakers(own.table):
        own = _without_speakers(own)
    clips = protocol.gather(own, subset)
    table = with_copies_found(clips.table)
    clips = replace(clips, table=table, notes=clips.notes + check.warnings(table))
    if not source.synthetic:  # the demo's manners differ in level by design
        clips = replace(clips, notes=clips.notes + shortcuts(table))
    if has_no_speakers(table):
        clips = replace(clips, notes=clips.notes + suggest_speakers(table, source))
    show(check.overview(clips.table, "label") + "\n")
    if all_speakers or 1 < clips.table["speaker"].nunique() <= MOST_SPEAKERS_LISTED:
        show(check.overview(clips.table, "speaker") + "\n")
    for message in clips.messages():
        show(message)
    # In the order of their content, so that neither file names nor row order can change a result.
    targets = target_columns(clips.table)
    table = clips.table.sort_values(["content", "label", "speaker", *targets])
    split = protocol.split(table)
    for note in split.notes:
        show(note)
    return Clips(table, clips.notes + split.notes, clips.bad), split


def _without_speakers(clips: Clips) -> Clips:
    """Clips that share a name still stay together."""
    sizes = clips.table["speaker"][clips.table["speaker"] != ""].value_counts()
    lone = sorted(sizes.index[sizes == 1])
    note = (
        f"{len(lone)} of the {len(sizes)} speakers have one clip ({a_few(lone, 3)}), "
        "so these seem to name clips, not people. The speakers count as unknown."
    )
    table = clips.table.assign(alias=clips.table["speaker"], speaker="")
    return replace(clips, table=table, notes=[*clips.notes, note])
