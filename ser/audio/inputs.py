"""The recordings that a user means by files, folders, bytes and arrays."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

from ser.audio.live import LiveStream
from ser.audio.paths import leads_back, why_unreadable
from ser.audio.recording import Recording
from ser.errors import UserError
from ser.support.files import user_path

SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".mp4", ".aac", ".webm"}
    | {".aif", ".aiff", ".au", ".caf", ".amr", ".3gp", ".wma"}
    | {".weba", ".mka", ".mov", ".m4b", ".3gpp", ".3ga", ".awb", ".aifc", ".w64", ".rf64", ".sph", ".gsm"}
    | {".mp2", ".mpga", ".m4r", ".ac3", ".eac3", ".dts", ".spx", ".wv", ".ape", ".tta", ".bwf", ".snd"}
    | {".mkv", ".m4v", ".wmv", ".asf", ".avi", ".flv", ".f4v", ".ogv", ".3g2", ".mxf"}
    | {".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".vob"}
)
LITTER = ("__MACOSX", "$RECYCLE.BIN", "@eaDir", "lost+found", "System Volume Information")


def as_many(inputs: Any) -> Iterable[Any]:
    """One input as a list of one."""
    if hasattr(inputs, "columns"):
        raise UserError("Give a table's column of paths, or save the table as a manifest and give its path.")
    is_one = isinstance(inputs, str | os.PathLike) or _is_pair(inputs) or _is_encoded(inputs)
    return [inputs] if is_one or not isinstance(inputs, Iterable) else inputs


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Real)


def _is_encoded(item: Any) -> bool:
    return isinstance(item, bytes | bytearray | memoryview) or (
        hasattr(item, "read") and not isinstance(item, Recording)
    )


def _spooled(item: Any, number: int, channel: int | None) -> tuple[str, Recording]:
    """As a temporary file that goes with the recording, so that it is read exactly as any file is."""
    is_file, title = hasattr(item, "read"), getattr(item, "name", None)
    if isinstance(item, io.TextIOBase):
        raise UserError(f"Input {number} is open as text. Open it with 'rb'.")
    if getattr(item, "closed", False):
        raise UserError(f"Input {number} is a closed file.")
    if is_file and getattr(item, "seekable", bool)():  # as after writing it, it may stand at its end
        item.seek(0)
    name = title if isinstance(title, str) else f"<{'file' if is_file else 'bytes'} {number}>"
    suffix = suffix if (suffix := Path(name).suffix.lower()) in SUFFIXES else ""
    with tempfile.NamedTemporaryFile(suffix=suffix, delete=False) as file:
        recording = Recording(path := Path(file.name), channel)
        weakref.finalize(recording, path.unlink, missing_ok=True)
        shutil.copyfileobj(item if is_file else io.BytesIO(item), file)
    return name, recording


def named_recordings(inputs: Any, channel: int | None = None) -> Iterator[tuple[str, Recording]]:
    """Files, folders, bytes, file objects and (array, sample rate) pairs, each with the name of its rows."""
    for number, item in enumerate(as_many(inputs)):
        if isinstance(item, Recording):
            name = item.source.title if isinstance(item.source, LiveStream) else str(item.source)
            yield name, item if item.channel is not None else replace(item, channel=channel)
        elif _is_encoded(item):
            yield _spooled(item, number, channel)
        elif _is_pair(item):
            yield f"<array {number}>", Recording((item[0], item[1]), channel)
        elif not isinstance(item, str | os.PathLike):
            raise UserError(
                f"Input {number} is not a path or bytes. Give an array with its sample rate: (array, 16000)."
            )
        else:
            path = user_path(item)
            # What cannot be searched gets a row too, which says why.
            found = _walk(path) if os.path.isdir(path) else ()  # noqa: PTH112
            files = (file for file, error in found if error or file.suffix.lower() in SUFFIXES)
            if (first := next(files, None)) is None:
                yield os.fspath(item), Recording(path, channel)
            else:
                yield from ((str(file), Recording(file, channel)) for file in chain([first], files))


def find_audio(root: Path) -> Iterator[Path]:
    """The audio files below a folder, in a fixed order, without hidden files and other systems' litter."""
    return (path for path in find_files(root) if path.suffix.lower() in SUFFIXES)


def find_files(root: Path) -> Iterator[Path]:
    """Stops at a folder that cannot be searched, as its files would be missed."""
    for path, error in _walk(root):
        if error is None:
            yield path
        elif not isinstance(error, IsADirectoryError):  # a link to a parent hides nothing
            raise UserError(f"{path} {why_unreadable(path, error)}")


def _walk(folder: Path) -> Iterator[tuple[Path, OSError | None]]:
    """Each file, and each folder that cannot be searched with the reason."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield folder, error
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in LITTER:
            continue
        path = folder / entry.name
        if not entry.is_symlink():
            is_folder = entry.is_dir()
        else:  # a broken link without a suffix is likely to have been a folder
            is_folder = os.path.isdir(path) or not (path.suffix or os.path.exists(path))  # noqa: PTH110, PTH112
        if not is_folder:
            yield path, None
        elif leads_back(path):
            yield path, IsADirectoryError()
        else:
            yield from _walk(path)
