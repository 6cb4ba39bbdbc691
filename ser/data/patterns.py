"""Regular expressions that read a clip's label and speaker from its path."""

import re
from collections.abc import Sequence
from typing import Any

from ser.data.locating import composed
from ser.data.messages import setting, shortened
from ser.data.table import Clips, make_table
from ser.errors import UserError, unknown

GROUPS = ("label", "speaker", "gender", "group")
EXAMPLE = setting("data.pattern", r"(?P<speaker>\d+)_\w+?_(?P<label>[A-Z]+)_") + " for 1001_DFA_ANG_XX.wav"
BEFORE_UNDERSCORE = "([^/_]+)_[^/]*$"


def _compiled(name: str, text: str) -> re.Pattern[str]:
    try:
        return re.compile(composed(text))
    except re.error as error:
        raise UserError(f"{name} is not one of Python's regular expressions: {error}.") from None


class Pattern:
    """`data.pattern`. It is searched for in the files' names or, if it fits none, in their whole paths.

    All clips are read in the same way, so a folder's name never stands in for a file's.
    """

    def __init__(self, text: str) -> None:
        self.regex = _compiled("data.pattern", text)
        self.names = set(self.regex.groupindex)
        if not self.names:
            raise UserError(f"data.pattern needs named groups ({', '.join(GROUPS)}), as in {EXAMPLE}.")
        if strange := self.names.difference(GROUPS):
            raise unknown("group for data.pattern called", min(strange), GROUPS)

    def clips(
        self, rows: Sequence[dict[str, Any]], paths: Sequence[str], names: set[str], is_all: bool = True
    ) -> Clips:
        """The rows, with the groups in `names` read from their relative `paths`. A misfit is a bad clip.

        Unless `is_all`, rows without a label are not looked into.
        """
        texts = [composed(path) for path in paths]
        matches = [self.regex.search(text.rpartition("/")[2]) for text in texts]
        by_name = any(match and all(match.groupdict().values()) for match in matches)
        if not by_name:
            matches = [self.regex.search(text) for text in texts]
        kept, bad = [], {}
        for row, match in zip(rows, matches, strict=True):
            if not is_all and not row.get("label"):
                kept.append(row)
            elif match and all(match[name] for name in names & {"label", "speaker"}):
                kept.append(row | {name: self._group(match, name) for name in sorted(names)})
            else:
                bad[str(row["path"])] = (
                    f"has a {'name' if by_name else 'path'} that does not fit data.pattern"
                )
        if bad and not any(is_all or row.get("label") for row in kept):
            raise UserError(
                f"data.pattern fits none of the files: {shortened(paths)}.\nIt is written as in {EXAMPLE}."
            )
        return Clips(make_table(kept), bad=bad)

    def _group(self, match: re.Match[str], name: str) -> str:
        text = match[name] or ""
        if "/" in text and "/" not in self.regex.pattern:
            raise UserError(
                f"data.pattern takes '{text}' for a {name}, folder and all. Keep / out of it, as [^/]+ does."
            )
        return text.strip()


class SpeakerPattern:
    """`data.speaker_pattern`. Its group named `speaker`, or else its first, is the speaker."""

    def __init__(self, text: str) -> None:
        self.regex = _compiled("data.speaker_pattern", text)
        named = self.regex.groupindex
        self.names = {"speaker"} | named.keys() & {"gender", "group"}
        self.speaker = named.get("speaker", 1)
        if not self.regex.groups:
            example = setting("data.speaker_pattern", BEFORE_UNDERSCORE)
            raise UserError(f"data.speaker_pattern needs brackets around the speaker, as in {example}.")
        if "label" in named:
            text = re.sub(rf"\(\?P<(?!(?:{'|'.join(GROUPS)})>)\w+>", "(", text)
            if "speaker" not in named:
                text = re.sub(r"(?<!\\)\((?!\?)", "(?P<speaker>", text, count=1)
            raise UserError(
                "data.speaker_pattern cannot give the label. "
                f"Set data.speaker_pattern=null {setting('data.pattern', text)}"
            )

    def read(self, folder: str, below: str) -> dict[str, str] | None:
        """What it says of the path `below` the label's `folder`, which it may also spell out."""
        folder, below = composed(folder), composed(below)
        match = self.regex.search(below) or self.regex.search(f"{folder}/{below}")
        if match is None or not (speaker := match[self.speaker]):
            return None
        if match.string != below and match.start(self.speaker) < len(folder):
            return None
        if "/" in speaker and "/" not in self.regex.pattern:  # one person would get several names
            raise UserError(
                f"data.speaker_pattern takes '{speaker}' for a speaker, folder and all. For the start "
                f"of the file's name, set {setting('data.speaker_pattern', BEFORE_UNDERSCORE)}"
            )
        return {name: match[name] or "" for name in self.names - {"speaker"}} | {"speaker": speaker}
