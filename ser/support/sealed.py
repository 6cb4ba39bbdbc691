"""Files that a later run relies on. Each ends with a digest, so that a damaged one counts as missing."""

import hashlib
from pathlib import Path

from ser.support.files import write_whole

DIGEST_BYTES = hashlib.sha256().digest_size


def write_sealed(path: Path, content: bytes) -> None:
    write_whole(path, content + _seal(path, content))


def read_sealed(path: Path) -> bytes | None:
    try:
        sealed = path.read_bytes()
    except OSError:
        return None
    content = sealed[:-DIGEST_BYTES]
    return content if sealed[-DIGEST_BYTES:] == _seal(path, content) else None


def _seal(path: Path, content: bytes) -> bytes:
    """Covers the last two names too, or another entry copied over this one would pass."""
    digest = hashlib.sha256(f"{path.parent.name}/{path.name}".encode())
    digest.update(content)
    return digest.digest()
