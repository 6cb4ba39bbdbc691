"""The recordings that a user means by files, folders and arrays."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

from ser.audio.recording import Recording
from ser.errors import UserError
from ser.support.files import user_path

SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".mp4", ".aac", ".webm"}
    | {".aif", ".aiff", ".au", ".caf", ".amr", ".3gp", ".wma"}
    | {".weba", ".mka", ".mov", ".m4b", ".3gpp", ".3ga", ".awb", ".aifc", ".w64", ".rf64", ".sph", ".gsm"}
)
LITTER = ("__MACOSX", "$RECYCLE.BIN", "@eaDir")


def named_recordings(inputs: Any, channel: int | None = None) -> Iterator[tuple[str, Recording]]:
    """Files, folders and (array, sample rate) pairs, each with the name that its rows get."""

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Real)

    single = isinstance(inputs, str | os.PathLike) or is_pair(inputs) or not isinstance(inputs, Iterable)
    for number, item in enumerate([inputs] if single else inputs):
        if isinstance(item, Recording):
            yield str(item.source), item
        elif is_pair(item):
            yield f"<array {number}>", Recording((item[0], item[1]), channel)
        elif not isinstance(item, str | os.PathLike):
            raise UserError(
                f"Input {number} is not a path. Give an array with its sample rate: (array, 16000)."
            )
        else:
            path = user_path(item)
            files = find_audio(path) if path.is_dir() else iter(())
            if (first := next(files, None)) is None:
                yield os.fspath(item), Recording(path, channel)
            else:
                yield from ((str(file), Recording(file, channel)) for file in chain([first], files))


def find_audio(root: Path) -> Iterator[Path]:
    """The audio files below a folder, in a fixed order, without hidden files and other systems' litter."""
    return (path for path in find_files(root) if path.suffix.lower() in SUFFIXES)


def find_files(root: Path) -> Iterator[Path]:
    return _walk(root, frozenset())


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in LITTER:
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, above | {real})
        else:
            yield path
