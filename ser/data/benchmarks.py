"""Protocols whose scores stand beside other people's: EmoBox's folds, and testing on another corpus."""

from typing import Any

import pandas as pd

from ser.data.corpora import CORPORA, Corpus
from ser.data.emobox import KEY, Entry, Lists, key_of
from ser.data.protocols import Protocol
from ser.data.several import named_sources, with_own_speakers
from ser.data.splits import Sides, Split, given_folds
from ser.data.subset import Subset
from ser.data.table import Clips, is_rated, stacked
from ser.errors import UserError, a_few, unknown


class EmoBox(Protocol):
    """The folds of the EmoBox benchmark (Ma et al., 2024), read from its own files."""

    def __init__(self, corpus: str, root: str | None = None) -> None:
        self.lists, self.corpus = Lists(corpus, root), CORPORA.get(corpus)
        if corpus in ("folder", "manifest", "several", "demo"):
            raise unknown("corpus with EmoBox folds called", corpus, [*CORPORA, "those of data=emobox"])

    def divide(self, table: pd.DataFrame) -> Split:
        corpus = None if KEY in table else self.corpus
        if corpus is None and KEY not in table:
            raise UserError("EmoBox's folds are for its own lists of clips. Set data=emobox and data.corpus.")
        ours = table["path"].map(corpus.identity) if corpus else table[KEY]

        def named(entries: list[Entry]) -> set[str | None]:
            return {corpus.identity(each["wav"]) if corpus else key_of(each) for each in entries} - {None}

        sides, listed = {}, set()
        for name, fold in self.lists.folds().items():
            train, test, dev = (named(fold[side]) for side in Sides._fields)
            sides[name] = Sides(ours.isin(train - test - dev), ours.isin(test), ours.isin(dev - test))
            listed |= train | test | dev
        words = f"EmoBox's {len(sides)} folds" if len(sides) > 1 else "EmoBox's split"
        if missing := len(listed - set(ours)):
            words += f", less {missing} of its clips"
        return given_folds("emobox", words, table, sides)


class CrossCorpus(Protocol):
    """Train on the sources in `train` and test on the run's own data, over the labels that all share.

    `label_map` renames or drops the labels of `train`. Development clips stay such, in any source.
    """

    def __init__(
        self,
        train: list[Any],
        download: bool = True,
        label_map: dict[str, str | None] | list[tuple[str, str | None]] | None = None,
    ) -> None:
        if not train:
            raise UserError("Name what to train on, as in 'protocol.train=[cremad,ours.csv,more_clips/]'.")
        self.sources, self.label_map = named_sources(train, download), dict(label_map or {})

    def gather(self, clips: Clips, subset: Subset) -> Clips:
        tables, notes, bad = [clips.table.assign(side="test")], list(clips.notes), clips.bad
        kept = {name: subset.settings[name] for name in ("target", "on_bad", "ratings", "votes")}
        if subset.ratings and self.label_map:
            raise UserError(
                "protocol.label_map renames labels, so it does nothing for ratings. Leave it out."
            )
        unmet = set(self.label_map)
        for name, source in self.sources.items():
            own = self._map_of(source) if self.label_map else {}
            more, unmet = Subset(label_map=own, **kept).read(source), unmet - own.keys()
            if clips.table["content"].isin(more.table["content"]).mean() > 0.5:
                raise UserError(f"The test clips are those of {name}. Take it out of protocol.train.")
            tables.append(with_own_speakers(more.table, name, source).assign(side="train"))
            notes, bad = notes + more.notes, bad | more.bad
        if unmet:
            raise UserError(
                f"protocol.label_map: nothing in protocol.train has the label {a_few(sorted(unmet))}."
            )
        table = stacked(tables)
        table = table.assign(side=table["side"].where(table["split"] != "dev", "dev"), split="", fold="")
        if is_rated(table):
            return Clips(table, notes, bad)
        labels = [set(each["label"]) for each in tables]
        if len(shared := set.intersection(*labels)) < 2:
            has = (
                f"{name} has {a_few(sorted(own), 12)}"
                for name, own in zip(self.sources, labels[1:], strict=True)
            )
            raise UserError(
                "These corpora share fewer than two labels. "
                f"The test clips have {', '.join(sorted(labels[0]))}; "
                f"{'; '.join(has)}. data.label_map renames the first, and protocol.label_map the others."
            )
        notes.append(f"Only the labels that all corpora share are used: {', '.join(sorted(shared))}.")
        return Clips(table[table["label"].isin(shared)].reset_index(drop=True), notes, bad)

    def _map_of(self, source: Any) -> dict[str, str | None]:
        labels = source.emotions.values() if isinstance(source, Corpus) else source.clips().table["label"]
        return {label: self.label_map[label] for label in self.label_map.keys() & set(labels)}

    def training_data(self, name: str) -> str:
        return " and ".join(self.sources)

    def divide(self, table: pd.DataFrame) -> Split:
        sides = Sides(*(table["side"] == side for side in Sides._fields))
        return given_folds("cross_corpus", f"trained on {' and '.join(self.sources)}", table, {"test": sides})
