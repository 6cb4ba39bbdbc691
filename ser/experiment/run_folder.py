"""A run's folder. `results.json` is written last, so a folder that has it holds a finished run."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from ser.errors import UserError
from ser.evaluation.results import MODEL, PREDICTIONS, REPORT, RESULTS, read_results
from ser.support.files import make_folder, write_whole
from ser.support.locks import file_lock
from ser.support.progress import say

OUTPUTS = {RESULTS, PREDICTIONS, MODEL, REPORT}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class RunFolder:
    def __init__(self, path: Path, run_id: str) -> None:
        self.path, self.id = path, run_id
        self.work = path / ".unfinished" / run_id  # what a killed run goes on from
        self.logs = path / "lightning"  # for a user's callbacks

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other jobs out of the folder."""
        make_folder(self.path)
        try:
            lock = file_lock(self.path / ".lock")
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another job that is writing {self.path}")
            lock.acquire()
        except OSError as error:
            raise UserError(f"Cannot write in {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def finished(self) -> dict[str, Any] | None:
        """This run's results, if it has been done. Another run's folder is refused."""
        outputs = {name for name in OUTPUTS if (self.path / name).exists()}
        if RESULTS in outputs:
            results = read_results(self.path / RESULTS)
            ours = results["id"] == self.id
            if ours and self._is_whole(results["files"], outputs):
                shutil.rmtree(self.work, ignore_errors=True)  # if it was killed while clearing up
                with suppress(OSError):
                    self.work.parent.rmdir()
                return results
        else:
            ours = self.work.is_dir() or not (outputs or any(self.work.parent.glob("*/*")))
        if not ours:
            raise UserError(
                f"{self.path} holds another run: its settings, clips or code differ. "
                "Choose another output_dir, or set overwrite=true."
            )
        return None

    def _is_whole(self, digests: Mapping[str, str], present: set[str]) -> bool:
        """A damaged model is made again. A changed table or page may be its user's work, so it is refused."""
        found = {name: _digest((self.path / name).read_bytes()) for name in present & digests.keys()}
        changed = [name for name in found if found[name] != digests[name]]
        if edited := [name for name in changed if name != MODEL]:
            raise UserError(
                f"{self.path / edited[0]} has changed since this run wrote it. "
                "To do the run again, move that file away or set overwrite=true."
            )
        if changed:
            say(f"{self.path / MODEL} is damaged, so the run is done again.")
        return not changed and present == OUTPUTS

    def write(self, results: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """Whatever the folder held stays until all the new files are on the disk."""
        results = {**results, "files": {name: _digest(content) for name, content in files.items()}}
        files = {
            **files,
            RESULTS: json.dumps(results, indent=1, ensure_ascii=False).encode(errors="backslashreplace"),
        }
        for name, content in files.items():
            write_whole(self.work / name, content)
        for name in {RESULTS, *OUTPUTS - files.keys()}:
            (self.path / name).unlink(missing_ok=True)
        for name in files:
            (self.work / name).replace(self.path / name)
        shutil.rmtree(self.work.parent)
