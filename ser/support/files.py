"""Where files go, and writing them whole or not at all."""

import mmap
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from ser.errors import UserError


def user_path(text: str | os.PathLike) -> Path:
    """With a leading ~ expanded. `Path.expanduser` would raise on a name such as "~take.wav"."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def data_folder() -> Path:
    return user_path(os.environ.get("SER_DATA") or platformdirs.user_data_dir("ser"))


def cache_folder() -> Path:
    return user_path(os.environ.get("SER_CACHE") or platformdirs.user_cache_dir("ser"))


def _elsewhere(path: Path) -> str:
    """How to move the folder that `path` is in, if that is one of ours."""
    for variable, folder in (("SER_CACHE", cache_folder()), ("SER_DATA", data_folder())):
        if path.is_relative_to(folder):
            return f' Choose another place for it: export {variable}="$PWD/{variable.lower()}"'
    return ""


def refuse_anothers(path: Path, signature: bytes, advice: str) -> None:
    """A command may replace only its own output, which it knows by the pattern `signature`."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if re.search(signature, content, re.S):
                return
    if os.path.lexists(path):
        raise UserError(f"{path} exists, and this command did not write it. {advice}")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create the folder {folder}: {error.strerror}.{_elsewhere(folder)}") from None


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """A draft to write. Readers, and other writers, see the old file or the new, even after a kill."""
    make_folder(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        try:
            yield draft
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.{_elsewhere(path)}") from None


def write_whole(path: Path, content: bytes) -> None:
    with writing_whole(path) as draft:
        draft.write_bytes(content)
