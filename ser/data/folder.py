"""A user's own recordings, labelled by their folders or their names."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from ser.audio.inputs import SUFFIXES, find_files
from ser.data.locating import Locator
from ser.data.messages import setting, shortened
from ser.data.patterns import EXAMPLE, Pattern, SpeakerPattern
from ser.data.table import DEV_NAMES, Clips, Source, make_table
from ser.errors import UserError
from ser.support.files import user_path

SPLIT_NAMES = {"train", "training", "test", "testing", *DEV_NAMES}
DOCUMENTS = {"", ".txt", ".md", ".rtf", ".pdf", ".html", ".csv", ".tsv", ".xlsx", ".json", ".ini", ".db"}


class Folder(Source):
    """`root/<label>/…/*.wav`, or any layout if `pattern` gives the label."""

    def __init__(
        self, root: str | None = None, speaker_pattern: str | None = None, pattern: str | None = None
    ) -> None:
        if not root:
            raise UserError("Set data.root to the folder that holds one folder for each label.")
        self.root = Locator()(user_path(root))
        self._pattern = Pattern(pattern) if pattern else None
        self._speakers = SpeakerPattern(speaker_pattern) if speaker_pattern else None
        self._label_folders = not (self._pattern and "label" in self._pattern.names)
        if self._pattern and self._speakers and (both := self._pattern.names & self._speakers.names):
            raise UserError(
                f"data.pattern and data.speaker_pattern both give the {max(both)}. "
                "Keep the first alone: set data.speaker_pattern=null"
            )

    def clips(self) -> Clips:
        if not self.root.is_dir():
            raise UserError(f"data.root: there is no folder {self.root}.")
        paths, others = [], Counter[str]()
        for path in find_files(self.root):
            if (suffix := path.suffix.lower()) in SUFFIXES:
                paths.append(path.relative_to(self.root))
            else:
                others.update({suffix} - DOCUMENTS)
        passed_over = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common())
        notes = [f"Files that are not known as audio: {passed_over}."] if others else []
        if not paths:
            raise UserError(" ".join([f"{self.root} holds no audio, such as happy/a.wav.", *notes]))
        if self._label_folders:
            notes += self._check_label_folders(paths)
        rows = self._rows(paths)
        if self._pattern is None:
            return Clips(make_table(rows), notes)
        clips = self._pattern.clips(
            rows, [path.as_posix() for path in paths], self._pattern.names, not self._label_folders
        )
        return replace(clips, notes=notes)

    def _check_label_folders(self, paths: list[Path]) -> list[str]:
        """Refuses folders that cannot be labels. Returns a note if they may not be."""
        inside = [path for path in paths if len(path.parts) > 1]
        labels = {path.parts[0] for path in inside}
        if not labels:
            raise UserError(
                f"{self.root} holds no audio in label folders, such as happy/a.wav. If names like "
                f"{paths[0]} hold the label, say where with a label group, as in {EXAMPLE}."
            )
        if set(map(str.lower, labels)) <= SPLIT_NAMES:
            raise UserError(
                f"The folders in {self.root} are splits, not labels. Point data.root at one of them, "
                "give the labels with data.pattern, or list the clips in a manifest with a split column."
            )
        if len(labels) == 1 and all(len(path.parts) > 2 for path in inside):
            deeper = setting("data.root", self.root / min(labels))
            return [f"The only label is '{min(labels)}'. If the folders in it are the labels, set {deeper}"]
        return []

    def _rows(self, paths: list[Path]) -> list[dict[str, Any]]:
        rows, unmatched = [], []
        for path in paths:
            label, *below = path.parts if self._label_folders else ("", *path.parts)
            people = self._speakers.read(label, "/".join(below)) if self._speakers and below else {}
            if people is None:
                unmatched.append(str(self.root / path))
            rows.append({"path": self.root / path, "label": label if below else "", **(people or {})})
        if unmatched:
            raise UserError(f"data.speaker_pattern finds no speaker in {shortened(unmatched)}.")
        return rows
