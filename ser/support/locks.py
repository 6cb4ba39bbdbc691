"""Locks between processes, which a killed holder does not keep, on any file system."""

import tempfile
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease

LEASE_SECONDS = 60.0


def file_lock(path: Path) -> BaseFileLock:
    """Without `flock`, as on some clusters, it is a marker file that expires unless its holder renews it."""
    if _has_flock(path.parent.absolute()):
        return FileLock(path)
    return SoftFileLease(path.with_suffix(".lease"), lease_duration=LEASE_SECONDS)


@cache
def _has_flock(folder: Path) -> bool:
    try:
        import fcntl
    except ImportError:  # Windows has locks of its own
        return True
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
