"""Zip archives from the network into a folder that appears whole or not at all."""

import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ser.errors import UserError
from ser.support.files import make_folder


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: str | None = None  # such as "md5:…", where one is published


def download(archives: Sequence[Archive], target: Path, terms: str, verify: Callable[[Path], None]) -> None:
    """Unpack beside `target`, and rename to it once `verify` has accepted the content."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    target = target.resolve()
    make_folder(target.parent)
    staging = target.with_name(f".{target.name}.download")
    try:
        with FileLock(target.with_name(f".{target.name}.lock")):
            if target.is_dir() and any(target.iterdir()):  # another job has just fetched it
                return
            print(terms, file=sys.stderr)
            shutil.rmtree(staging, ignore_errors=True)
            try:
                for number, archive in enumerate(archives):
                    pooch.retrieve(
                        archive.url,
                        archive.checksum,
                        fname=f"{number}.zip",
                        path=staging,
                        downloader=pooch.HTTPDownloader(progressbar=True),
                        processor=pooch.Unzip(extract_dir="unpacked"),
                    )
                verify(staging / "unpacked")
                (staging / "unpacked").replace(target)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except UserError:
        raise
    except (ValueError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            "The download is damaged: its checksum is wrong, or it is not a zip archive."
        ) from None
    except OSError as error:  # the errors of `requests` are among these
        raise UserError(f"The download failed ({error.strerror or type(error).__name__}).") from None
