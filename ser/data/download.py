"""Zip archives from the network into a folder that appears whole or not at all."""

import shutil
import sys
import uuid
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ser import __version__
from ser.errors import UserError
from ser.support.files import make_folder
from ser.support.locks import file_lock


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: str | None = None  # such as "md5:…", where one is published
    fallback: "Archive | None" = None  # the same clips elsewhere, perhaps packed differently


def download(archives: Sequence[Archive], target: Path, terms: str, verify: Callable[[Path], None]) -> None:
    """Unpack beside `target`, and rename to it once `verify` has accepted the content."""
    target = target.resolve()
    make_folder(target.parent)
    staging = target.with_name(f".{target.name}.download")
    try:
        with file_lock(target.with_name(f".{target.name}.lock")):
            if target.is_dir() and any(target.iterdir()):  # another job has just fetched it
                return
            print(terms, file=sys.stderr)
            shutil.rmtree(staging, ignore_errors=True)
            try:
                for archive in archives:
                    _unpack(archive, staging)
                verify(staging / "unpacked")
                (staging / "unpacked").replace(target)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror}.") from None


def _unpack(archive: Archive, staging: Path, earlier_faults: str = "") -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    # Zenodo has at times refused the default of `requests`.
    downloader = pooch.HTTPDownloader(progressbar=True, headers={"User-Agent": f"ser/{__version__}"})
    try:
        pooch.retrieve(
            archive.url,
            archive.checksum,
            fname=f"{uuid.uuid4().hex}.zip",
            path=staging,
            downloader=downloader,
            processor=pooch.Unzip(extract_dir="unpacked"),
        )
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        faults = f"{earlier_faults}The download from {archive.url} {_fault(error)}."
        if archive.fallback is None:
            raise UserError(faults) from None
        _unpack(archive.fallback, staging, f"{faults} ")


def _fault(error: Exception) -> str:
    if not isinstance(error, OSError):  # as the errors of `requests` are
        return "is damaged: its checksum is wrong, or it is not a zip archive"
    if (response := getattr(error, "response", None)) is not None:
        return f"failed (HTTP {response.status_code} {response.reason})"
    return f"failed ({error.strerror or type(error).__name__})"
