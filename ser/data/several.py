"""Sources by name or path, and several of them as one."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ser.data.corpora import CORPORA, Corpus
from ser.data.folder import Folder
from ser.data.manifest import Manifest
from ser.data.table import OTHER, Clips, Source, stacked
from ser.errors import UserError
from ser.support.files import user_path

SOURCE = OTHER + "source"


def named_sources(entries: Sequence[Any], download: bool) -> dict[str, Source]:
    """Each entry is a corpus's name, a manifest, a folder or a `Source`. They are sorted by name."""
    sources: dict[str, Source] = {}
    for entry in entries:
        if isinstance(entry, Source):
            place = entry.settings.get("path") or entry.settings.get("root")
            sources[getattr(entry, "name", None) or str(place or type(entry).__name__)] = entry
        elif (name := str(entry)) in CORPORA:
            sources[name] = CORPORA[name](download=download)
        elif (path := user_path(name)).exists():
            sources[name] = Folder(name) if path.is_dir() else Manifest(name)
        else:
            raise UserError(
                f"'{name}' is no file, folder or corpus. The corpora are {', '.join(sorted(CORPORA))}."
            )
    return dict(sorted(sources.items()))


def with_own_speakers(table: pd.DataFrame, name: str, source: Source) -> pd.DataFrame:
    """A corpus's speakers are its own. Elsewhere one name is one person, which can never leak."""
    return table.assign(speaker=f"{name}/" + table["speaker"]) if isinstance(source, Corpus) else table


class Several(Source):
    """All clips of `sources`. Those without a `split`, beside one that has it, are trained on."""

    def __init__(self, sources: list[Any], download: bool = True) -> None:
        if not sources:
            raise UserError("Name the sources, as in 'data.sources=[cremad,ours.csv,more_clips/]'.")
        self.sources = named_sources(sources, download)

    def clips(self) -> Clips:
        return self._joined([source.clips() for source in self.sources.values()])

    def clips_with(self, columns: Sequence[str]) -> Clips:
        return self._joined([source.clips_with(columns) for source in self.sources.values()])

    def check_files(self) -> None:
        for source in self.sources.values():
            source.check_files()

    def _joined(self, each: list[Clips]) -> Clips:
        has_speakers, has_split = (
            any(own.table[name].any() for own in each) for name in ("speaker", "split")
        )
        tables, notes, bad = [], list[str](), dict[str, str]()
        for (name, source), clips in zip(self.sources.items(), each, strict=True):
            table = with_own_speakers(clips.table, name, source)
            table = table if SOURCE in table else table.assign(**{SOURCE: name})
            notes, bad = notes + [f"{name}: {note}" for note in clips.notes], bad | clips.bad
            if has_speakers and not table["speaker"].any():
                table = table.assign(speaker=name)
                notes.append(f"{name} names no speakers, so it counts as one, whom no other source holds.")
            tables.append(table.assign(split="train") if has_split and not table["split"].any() else table)
        return Clips(stacked(_spelt_alike(tables)), notes, bad)


def _spelt_alike(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Columns such as Age and age become one."""
    first: dict[str, str] = {}
    return [table.rename(columns=lambda name: first.setdefault(name.casefold(), name)) for table in tables]
