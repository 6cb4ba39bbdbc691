"""How each job of a sweep ended. Jobs may run on other machines, so they report through files."""

import json
import os
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock, Timeout

from ser.errors import UserError
from ser.support.files import make_folder, user_path, write_whole
from ser.support.locks import file_lock

UNFINISHED = "It was killed or cancelled."


class Outcome(NamedTuple):
    name: str  # the job's overrides
    folder: str | None = None  # of its finished run
    error: str | None = UNFINISHED


class Sweep:
    def __init__(self, varies_parts: bool = False) -> None:
        self.varies_parts = varies_parts
        self.name = time.strftime("sweep-%Y%m%d-%H%M%S")
        self.process = os.getpid()
        self.folder: Path | None = None
        self.lock: BaseFileLock | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}  # it stays with the launching process

    def begin(self, output_dir: object) -> str:
        """The folder that holds the runs. Hydra asks for it before it starts any job."""
        parent = user_path(str(output_dir or "runs"))
        if self.folder is None:
            self.folder = parent.absolute() / f".sweep-{uuid.uuid4().hex}"
            make_folder(self.folder)
            self.lock = file_lock(self.folder / "lock")
            self.lock.acquire()
        return str(parent)

    def report(self, number: int, outcome: Outcome) -> None:
        if self.folder is None:
            raise UserError("Choose a sweep's folder with output_dir, not with hydra.sweep.dir.")
        write_whole(self.folder / f"{number}.json", json.dumps(outcome).encode())

    def end(self) -> list[Outcome]:
        """The jobs that started, in order. Their files are removed, and those of sweeps that were killed."""
        if self.folder is None or self.lock is None:
            return []
        files = sorted(self.folder.glob("*.json"), key=lambda file: int(file.stem))
        outcomes = [Outcome(*json.loads(file.read_bytes())) for file in files]
        self.lock.release()
        for folder in self.folder.parent.glob(".sweep-*"):
            with suppress(Timeout, OSError):
                file_lock(folder / "lock").acquire(blocking=False).lock.release()
                shutil.rmtree(folder)
        return outcomes
