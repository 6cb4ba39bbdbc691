"""Features on disk, keyed by the audio's content and the feature's settings and code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import safetensors.torch
import torch
from filelock import Timeout

from ser.frames import Frames, Value
from ser.parts import Feature, Part
from ser.parts.digests import feature_digest
from ser.support.locks import file_lock
from ser.support.sealed import read_sealed, write_sealed

PATIENCE_SECONDS = 120  # for a job that holds a lock but has stalled; one that dies frees it at once


def lock_name(content: str) -> str:
    """Clips share 256 locks, so that these do not double the number of files."""
    return content[:2]


class FeatureCache:
    """One small file a clip, written whole, so that any number of jobs can share the folder."""

    def __init__(
        self, root: Path, feature: Feature, device: torch.device, distortion: Part | None = None
    ) -> None:
        digests = [feature_digest(part, device) for part in (feature, distortion) if part is not None]
        name = "-".join([feature.kind or "own", *(each[:24] for each in digests if each)])
        # Code without a file, as in a notebook, has no digest, and its feature is not cached.
        self.folder = root / "features" / name if all(digests) else None
        self.locks = root / "locks"
        self.held: dict[str, Value] = {}  # in place of a folder

    @contextmanager
    def claim(self, content: str, wait: bool) -> Iterator[bool]:
        """Whether this job may compute the clips of this lock. Not if another holds it, unless we `wait`."""
        if not self.folder:
            yield True
            return
        with ExitStack() as stack:
            try:
                lock = file_lock(self.locks / self.folder.name / lock_name(content))
                ours = bool(stack.enter_context(lock.acquire(timeout=PATIENCE_SECONDS if wait else 0)))
            except Timeout:
                ours = wait
            except OSError:
                ours = True  # without locks, work may be repeated, but entries are still whole
            yield ours

    def tidy(self) -> None:
        """Remove the drafts that killed jobs left: a live writer holds a lock until its draft is gone."""
        if not self.folder or not (drafts := list(self.folder.glob(".*.part"))):
            return
        with suppress(Timeout, OSError):
            for path in (self.locks / self.folder.name).iterdir():
                with file_lock(path).acquire(timeout=0):
                    pass
            for draft in drafts:
                draft.unlink(missing_ok=True)

    def has(self, content: str) -> bool:
        """Without reading it: the entry may still prove damaged."""
        return (self.folder / content).exists() if self.folder else content in self.held

    def get(self, content: str) -> Value | None:
        """A batch of one clip, or None if it has to be computed."""
        if not self.folder:
            return self.held.get(content)
        if (entry := read_sealed(self.folder / content)) is None:
            return None
        tensors = safetensors.torch.load(entry)
        return Frames(**tensors) if "lengths" in tensors else tensors["values"]

    def put(self, content: str, value: Value) -> None:
        if not self.folder:
            self.held[content] = value
            return
        parts = (
            {"values": value.values, "lengths": value.lengths}
            if isinstance(value, Frames)
            else {"values": value}
        )
        entry = safetensors.torch.save({name: tensor.contiguous() for name, tensor in parts.items()})
        write_sealed(self.folder / content, entry)
