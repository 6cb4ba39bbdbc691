"""What was measured of each file, so that an unchanged one is not decoded again."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import torch

from ser.audio.recording import Recording
from ser.errors import UserError
from ser.parts.description import digest
from ser.parts.digests import modules_code
from ser.support.files import cache_folder
from ser.support.sealed import read_sealed, write_sealed

SETTLED_NANOSECONDS = 3 * 10**9  # a newer file could change again within one tick of its file system's clock

Stamp = list[int]


class Remembered:
    """One file for each folder of clips. Any writing or replacing changes a file's stamp."""

    def __init__(self, reader: str) -> None:
        """`reader` is the module that measures. Other code or decoders may give other samples."""
        decoders = [version("av"), version("soundfile"), torch.backends.cpu.get_cpu_capability()]
        self.root = cache_folder() / "clips" / digest(modules_code(reader), decoders)[:24]
        self.folders: dict[str, dict[str, Any]] = {}
        self.changed: set[str] = set()

    def get(self, clip: Recording) -> tuple[Stamp | None, Any]:
        """The file's stamp, taken before anyone reads it, and what was put under that stamp, if anything."""
        folder, name = _key(clip)
        try:
            status = Path(str(clip.source)).stat()
        except (OSError, ValueError):
            return None, None
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if folder not in self.folders:
            content = read_sealed(self.root / folder)
            self.folders[folder] = msgspec.msgpack.decode(content) if content else {}
        earlier, value = self.folders[folder].get(name, (None, None))
        is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NANOSECONDS
        return stamp if is_settled else None, value if earlier == stamp else None

    def put(self, clip: Recording, stamp: Stamp | None, value: Any) -> None:
        if stamp:
            folder, name = _key(clip)
            self.folders[folder][name] = stamp, value
            self.changed.add(folder)

    def save(self) -> None:
        with suppress(UserError):  # `ser check` works without a cache
            for folder in self.changed:
                write_sealed(self.root / folder, msgspec.msgpack.encode(self.folders[folder]))


def forget() -> None:
    """Once a file proves to have changed although its stamp has not, no stamp can be trusted."""
    shutil.rmtree(cache_folder() / "clips", ignore_errors=True)


def _key(clip: Recording) -> tuple[str, str]:
    folder, name = os.path.split(os.path.abspath(str(clip.source)))  # noqa: PTH100
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:32], ascii(
        [name, clip.channel, clip.start, clip.end]
    )
