"""A user's own recordings, in one folder for each label."""

import re

from ser.audio import find_audio
from ser.data.table import Clips, Source, make_table
from ser.errors import UserError, a_few
from ser.files import user_path

SPLIT_NAMES = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}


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
            raise UserError("data.speaker_pattern needs brackets around the speaker, as in '^([^_]+)_'.")

    def clips(self) -> Clips:
        if not self.root.is_dir():
            raise UserError(f"data.root: there is no folder {self.root}.")
        rows, unmatched = [], []
        for path in find_audio(self.root):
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
        return Clips(make_table(rows))

    def _people(self, label: str, below: str) -> dict[str, str] | None:
        if self.pattern is None:
            return {}
        # A pattern may also spell out the label's folder.
        match = self.pattern.search(below) or self.pattern.search(f"{label}/{below}")
        if match is None:
            return None
        named = {name: text for name, text in match.groupdict("").items() if name in ("gender", "group")}
        speaker = match.groupdict().get("speaker", match[1])
        return named | {"speaker": speaker} if speaker else None
