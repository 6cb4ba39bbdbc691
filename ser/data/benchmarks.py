"""Protocols whose scores stand beside other people's: EmoBox's folds, and testing on another corpus."""

import json
from pathlib import Path

import pandas as pd

from ser.data.corpora import CORPORA
from ser.data.protocols import Protocol, Split, given_folds
from ser.data.subset import Subset
from ser.data.table import Clips
from ser.errors import UserError, unknown
from ser.support.files import data_folder, user_path

EMOBOX_NAMES = {"berlin": "emodb"}


class EmoBox(Protocol):
    """The folds of the EmoBox benchmark (Ma et al., 2024), read from its own files."""

    def __init__(self, corpus: str, root: str | None = None) -> None:
        if corpus not in CORPORA:
            raise unknown("corpus with EmoBox folds called", corpus, CORPORA)
        self.corpus = CORPORA[corpus]
        self.folder = user_path(root or data_folder() / "emobox") / EMOBOX_NAMES.get(corpus, corpus)

    def divide(self, table: pd.DataFrame) -> Split:
        identities = table["path"].map(self._identity)
        sides, listed = {}, set()
        for folder in self.folder.glob("fold_*"):
            train, test = (self._listed(folder, side) for side in ("train", "test"))
            sides[folder.name.removeprefix("fold_")] = (identities.isin(train - test), identities.isin(test))
            listed |= train | test
        if not sides:
            raise UserError(
                f"There is no {self.folder}/fold_1. Set protocol.root to the folder `data` "
                "of github.com/emo-box/EmoBox."
            )
        words = f"EmoBox's {len(sides)} folds" if len(sides) > 1 else "EmoBox's split"
        if missing := len(listed - set(identities)):
            words += f", less {missing} of its clips"
        return given_folds("emobox", words, table, sides)

    def _identity(self, path: str) -> str | None:
        clip = self.corpus.parse(Path(path))
        return clip["identity"] if clip else None

    def _listed(self, folder: Path, side: str) -> set[str | None]:
        path = folder / f"{self.folder.name}_{side}_{folder.name}.jsonl"
        try:
            lines = path.read_text("utf-8-sig").splitlines()
            return {self._identity(json.loads(line)["wav"]) for line in lines if line.strip()} - {None}
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{path} is missing, or is not a fold file of EmoBox.") from None


class CrossCorpus(Protocol):
    """Train on the corpora in `train` and test on the run's own data, over the labels that all share."""

    def __init__(self, train: list[str], download: bool = True) -> None:
        if not train:
            raise UserError("Name the corpora to train on, as in 'protocol.train=[berlin,ravdess]'.")
        if strange := set(train) - CORPORA.keys():
            raise unknown("corpus", min(strange), CORPORA)
        self.sources = {name: CORPORA[name](download=download) for name in sorted(set(train))}

    def gather(self, clips: Clips, subset: Subset) -> Clips:
        tables = [clips.table.assign(side="test", split="", fold="")]
        notes, bad = list(clips.notes), clips.bad
        for name, source in self.sources.items():
            more = Subset(target=subset.target, on_bad=subset.on_bad).read(source)
            if clips.table["content"].isin(more.table["content"]).mean() > 0.5:
                raise UserError(f"The test clips are those of {name}. Take it out of protocol.train.")
            tables.append(more.table.assign(side="train", speaker=f"{name}/" + more.table["speaker"]))
            notes, bad = notes + more.notes, bad | more.bad
        labels = [set(table["label"]) for table in tables]
        if len(shared := set.intersection(*labels)) < 2:
            raise UserError(
                "These corpora share fewer than two labels. "
                f"The test clips have {', '.join(sorted(labels[0]))}; "
                f"data.label_map can rename them to {', '.join(sorted(set.intersection(*labels[1:])))}."
            )
        notes.append(f"Only the labels that all corpora share are used: {', '.join(sorted(shared))}.")
        table = pd.concat(tables)
        return Clips(table[table["label"].isin(shared)].reset_index(drop=True), notes, bad)

    def training_data(self, name: str) -> str:
        return " and ".join(self.sources)

    def divide(self, table: pd.DataFrame) -> Split:
        test = table["side"] == "test"
        words = f"trained on {' and '.join(self.sources)}"
        return given_folds("cross_corpus", words, table, {"test": (~test, test)})
