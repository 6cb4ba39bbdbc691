"""Where listed files really are: under another Unicode spelling, or below another folder."""

import os
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PureWindowsPath

from ser.audio.inputs import SUFFIXES
from ser.data.messages import setting
from ser.errors import UserError

DEEPEST, MOST_FOLDERS, MOST_ENTRIES = 5, 2_000, 200_000  # of the search for a better root
PROBES = 8

exists = os.path.exists  # `Path.exists` raises on a name that is too long, or in a forbidden folder


def composed(text: str) -> str:
    """macOS stores an accent apart from its letter; keyboards and spreadsheets do not."""
    return unicodedata.normalize("NFC", text)


class Locator:
    """Finds a path in any normal form. Only a missing name outside ASCII has its folder listed, once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, path: Path) -> Path:
        return path if str(path).isascii() or exists(path) else next(self._spellings(path), path)

    def _spellings(self, path: Path) -> Iterator[Path]:
        for folder in [path.parent] if str(path.parent).isascii() else self._spellings(path.parent):
            if exists(folder / path.name):
                yield folder / path.name
            if not path.name.isascii():
                yield from (folder / name for name in self._listing(folder).get(composed(path.name), ()))

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = self._listings[folder] = {}
            with suppress(OSError, ValueError):
                for path in sorted(folder.iterdir()):
                    names.setdefault(composed(path.name), []).append(path.name)
        return self._listings[folder]


def refuse_wrong_root(manifest: Path, root: Path, listed: Sequence[Path]) -> None:
    """Refuses a list with no file below `root`, or with most of them below another folder."""
    locate = Locator()

    def missing(folder: Path, paths: Sequence[Path]) -> list[Path]:
        return [path for path in paths if not exists(locate(folder / path))]

    lost = missing(root, listed)
    if 2 * len(lost) <= len(listed):
        return
    relative = [path for path in lost if not (path.is_absolute() or PureWindowsPath(path).drive)]
    probes = relative[:: len(relative) // PROBES + 1]
    nearby = _nearby([root, manifest.parent, Path.cwd()]) if probes else ()
    likely = (folder for folder in nearby if 2 * len(missing(folder, probes)) <= len(probes))
    better = min(islice(likely, PROBES), key=lambda folder: len(missing(folder, listed)), default=None)
    if better and (left := len(missing(better, listed))) < len(lost):
        fix = f"{len(listed) - left} are below another folder: set {setting('data.root', better)}"
    elif len(lost) < len(listed):
        return
    elif not relative:
        fix = "Its paths are absolute. Make them relative to the audio's folder, and name that in data.root=."
    elif not any(path.suffix.lower() in SUFFIXES for path in probes):
        fix = "Its paths lack an ending such as .wav. Add it, and name the audio's folder in data.root=."
    else:
        fix = "Name the folder that its paths start from, as in data.root=audio/"
    example = root / relative[0] if relative else lost[0]
    raise UserError(
        f"{len(lost)} of the {len(listed)} files in {manifest} are missing, such as {example}.\n{fix}"
    )


def _nearby(starts: list[Path]) -> Iterator[Path]:
    """The folders in, beside and above these, the nearest first."""
    queue = deque((Path(os.path.realpath(start)), 0) for start in starts)
    seen: set[Path] = set()
    budget = MOST_ENTRIES
    while queue and len(seen) < MOST_FOLDERS:
        folder, steps = queue.popleft()
        if folder in seen or folder == folder.parent:
            continue
        seen.add(folder)
        yield folder
        if steps < DEEPEST:
            with suppress(OSError), os.scandir(folder) as scan:
                entries = list(islice(scan, budget // 10))  # so that one large folder leaves some
                budget -= len(entries)
                names = sorted(entry.name for entry in entries if entry.is_dir())
                queue.extend((folder / name, steps + 1) for name in names if not name.startswith("."))
            queue.append((folder.parent, steps + 2))  # most of what is above is another project's
