"""A user's own recordings, in one folder for each label."""

import re
from collections import Counter

from ser.audio.inputs import SUFFIXES, find_files
from ser.data.table import Clips, Source, make_table
from ser.errors import UserError, a_few
from ser.support.files import user_path

SPLIT_NAMES = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}
DOCUMENTS = {"", ".txt", ".md", ".rtf", ".pdf", ".html", ".csv", ".tsv", ".xlsx", ".json", ".ini", ".db"}
BEFORE_UNDERSCORE = "([^/_]+)_[^/]*$"


class Folder(Source):
    """`root/<label>/…/*.wav`.

    `speaker_pattern` is a regular expression that is searched for in each path below the label's folder.
    Its group named `speaker`, or else its first, is the speaker. It may also name `gender` and `group`.
    """

    def __init__(self, root: str | None = None, speaker_pattern: str | None = None) -> None:
        if not root:
            raise UserError("Set data.root to the folder that holds one folder for each label.")
        self.root = user_path(root)
        try:
            self.pattern = re.compile(speaker_pattern) if speaker_pattern else None
        except re.error as error:
            raise UserError(f"data.speaker_pattern is not a regular expression: {error}.") from None
        if self.pattern and not self.pattern.groups:
            raise UserError(
                f"data.speaker_pattern needs brackets around the speaker, as in '{BEFORE_UNDERSCORE}'."
            )

    def clips(self) -> Clips:
        if not self.root.is_dir():
            raise UserError(f"data.root: there is no folder {self.root}.")
        rows, unmatched, others = [], [], Counter[str]()
        for path in find_files(self.root):
            if (suffix := path.suffix.lower()) not in SUFFIXES:
                others.update({suffix} - DOCUMENTS)
                continue
            label, *below = path.relative_to(self.root).parts
            people = self._people(label, "/".join(below)) if below else {}
            if people is None:
                unmatched.append(path)
            rows.append({"path": path, **(people or {}), "label": label if below else ""})
        labels = {str(row["label"]).lower() for row in rows} - {""}
        if not labels:
            raise UserError(f"{self.root} holds no audio in label folders, such as {self.root}/happy/a.wav.")
        if labels <= SPLIT_NAMES:
            raise UserError(
                f"The folders in {self.root} are splits, not labels. "
                "Point data.root at one of them, or list the clips in a manifest with a split column."
            )
        if unmatched:
            raise UserError(f"data.speaker_pattern finds no speaker in {a_few(unmatched)}.")
        passed_over = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common())
        notes = [f"Files that are not known as audio: {passed_over}."] if others else []
        return Clips(make_table(rows), notes)

    def _people(self, label: str, below: str) -> dict[str, str] | None:
        if self.pattern is None:
            return {}
        # A pattern may also spell out the label's folder.
        match = self.pattern.search(below) or self.pattern.search(f"{label}/{below}")
        group: str | int = "speaker" if "speaker" in self.pattern.groupindex else 1
        if match is None or not match[group] or (match.string != below and match.start(group) < len(label)):
            return None
        if "/" in match[group] and "/" not in self.pattern.pattern:  # one person would get several names
            raise UserError(
                f"data.speaker_pattern takes '{match[group]}' for a speaker, folder and all. "
                f"For the start of the file's name, use '{BEFORE_UNDERSCORE}'."
            )
        named = {name: text for name, text in match.groupdict("").items() if name in ("gender", "group")}
        return named | {"speaker": match[group]}
