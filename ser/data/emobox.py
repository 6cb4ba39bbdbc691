"""Any corpus of the EmoBox benchmark (Ma et al., 2024), from the benchmark's own lists."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ser.audio.inputs import find_audio
from ser.data.corpora import CORPORA
from ser.data.locating import composed
from ser.data.table import OTHER, Clips, Source, make_table
from ser.errors import UserError, unknown
from ser.support.files import data_folder, user_path
from ser.support.spreadsheet import read_text

EMOBOX_NAMES = {"berlin": "emodb"}
KEY = OTHER + "key"
GET_LISTS = "Set protocol.root to the folder `data` of github.com/emo-box/EmoBox."
SIDES = {"train": "train", "test": "test", "dev": "valid"}
# Where the lists name the wrong person: a key -> its speaker.
SPEAKERS: dict[str, Callable[[str], str]] = {
    # They give whoever wore the markers in that dialogue, and not who speaks.
    "iemocap": lambda key: re.sub(r".*(Ses\d\d).*_([FM])\d+$", r"\1\2", key),
}

Entry = dict[str, Any]


class Lists:
    """One corpus's folder of lists."""

    def __init__(self, corpus: str, root: str | None) -> None:
        self.name = EMOBOX_NAMES.get(corpus, corpus)
        self.folder = user_path(root or data_folder() / "emobox") / self.name

    def check(self) -> None:
        if not any(self.folder.glob("fold_*")):
            if others := [path.parent.name for path in self.folder.parent.glob("*/fold_1")]:
                raise unknown(f"corpus with EmoBox folds in {self.folder.parent} called", self.name, others)
            raise UserError(f"There is no {self.folder}/fold_1. {GET_LISTS}")

    def folds(self) -> dict[str, dict[str, list[Entry]]]:
        """Each fold's entries for train, test and dev."""
        self.check()
        return {
            folder.name.removeprefix("fold_"): {side: self._entries(folder, side) for side in SIDES}
            for folder in sorted(self.folder.glob("fold_*"))
        }

    def _entries(self, folder: Path, side: str) -> list[Entry]:
        path = folder / f"{self.name}_{SIDES[side]}_{folder.name}.jsonl"
        if side == "dev" and not path.exists():
            return []
        try:
            rows = [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
            return [row | {"wav": row.get("wav") or row["audio"]} for row in rows]
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{path} is missing, or is not a fold file of EmoBox.") from None

    def label_names(self) -> dict[str, str]:
        """By the lists' own labels, which some corpora's maps spell in another case."""
        for path in sorted(self.folder.glob("label_*.json")):
            try:
                names = {str(label): str(name) for label, name in json.loads(read_text(path)).items()}
            except (ValueError, AttributeError):
                raise UserError(f"{path} is not a label map of EmoBox.") from None
            return {label.lower(): name for label, name in names.items()} | names
        return {}

    def speakers(self) -> dict[str, str]:
        """By key."""
        path = self.folder / "data.seg.wrd.stm"
        found = re.findall(r"<id=(.*?),lang=.*?,spk=(.*),emotion=", read_text(path)) if path.exists() else []
        # JL-Corpus's have a folder in front, and MELD spells some in two ways.
        names, first = {key: name.rpartition("/")[2] for key, name in found}, dict[str, str]()
        return {key: first.setdefault(name.casefold().rstrip("."), name) for key, name in names.items()}


def key_of(entry: Entry) -> str:
    return str(entry.get("key") or entry["wav"])


class EmoBoxCorpus(Source):
    """The clips that the folds below `lists` name, under the benchmark's labels, found below `root`."""

    def __init__(self, corpus: str | None = None, root: str | None = None, lists: str | None = None) -> None:
        if not corpus:
            raise UserError("Name one of EmoBox's corpora, as in data.corpus=iemocap")
        self.lists = Lists(corpus, lists)
        own = next((name for name, theirs in EMOBOX_NAMES.items() if theirs == corpus), corpus)
        self.name = own
        self.root, self.named = user_path(root) if root else data_folder() / own, CORPORA.get(own)

    def clips(self) -> Clips:
        folds = self.lists.folds()
        entries = {key_of(each): each for fold in folds.values() for side in fold.values() for each in side}
        labels, speakers = self.lists.label_names(), self.lists.speakers()
        paths, rows, bad = self._located({each["wav"] for each in entries.values()}), [], {}
        for key, entry in sorted(entries.items()):
            if entry["wav"] not in paths:
                bad[entry["wav"]] = f"is not below {self.root}"
                continue
            label = str(entry.get("emo", entry.get("label", "")))
            known = (self.named and self.named.parse(Path(entry["wav"]))) or {}
            speaker = SPEAKERS[self.lists.name](key) if self.lists.name in SPEAKERS else speakers.get(key)
            rows.append(
                {
                    "path": paths[entry["wav"]],
                    "label": labels.get(label, label),
                    "speaker": speaker or known.get("speaker", ""),
                    "gender": known.get("gender", ""),
                    "start": entry.get("start_time"),
                    "end": entry.get("end_time"),
                    KEY: key,
                }
            )
        if not rows:
            raise UserError(
                f"{self.root} holds none of the clips that EmoBox lists, such as {min(bad, default='any')}. "
                "Set data.root to the corpus's folder."
            )
        return Clips(make_table(rows), bad=bad)

    def _located(self, listed: set[str]) -> dict[str, Path]:
        """A file must share as much of a listed path's end as tells the listed ones apart, in any format."""
        files = list(find_audio(self.root)) if self.root.is_dir() else []
        if self.named:  # its names are known, in any of its layouts
            return _matched(listed, files, self.named.identity)
        longest = max((len(_parts(path)) for path in listed), default=1)
        depth = next(
            (n for n in range(1, longest) if len({_parts(p)[-n:] for p in listed}) == len(listed)), longest
        )
        return _matched(listed, files, lambda path: _parts(path)[-depth:])


def _parts(path: str | Path) -> tuple[str, ...]:
    return PurePosixPath(composed(Path(path).as_posix()).casefold()).with_suffix("").parts


def _matched(listed: Iterable[str], files: Iterable[Path], identity: Callable[[Any], Any]) -> dict[str, Path]:
    alike: Mapping[Any, list[Path]] = defaultdict(list)
    for file in files:
        alike[identity(file)].append(file)

    def closest(path: str) -> Path:
        def likeness(file: Path) -> tuple[int, bool, int]:
            pairs = zip(_parts(path)[::-1], _parts(file)[::-1], strict=False)
            shared = next((count for count, (a, b) in enumerate(pairs) if a != b), len(_parts(path)))
            return shared, file.suffix.lower() == Path(path).suffix.lower(), -len(file.parts)

        return max(alike[identity(path)], key=likeness)

    return {path: closest(path) for path in listed if identity(path) is not None and identity(path) in alike}
