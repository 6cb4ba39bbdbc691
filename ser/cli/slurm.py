"""What to ask of a Slurm partition by default, and how to tell that its jobs have ended."""

import getpass
import os
import re
import shutil
import subprocess
import time
from functools import cache
from typing import NamedTuple

from omegaconf import DictConfig
from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

from ser.cli.placement import CORES_PER_DEVICE
from ser.errors import UserError, unknown
from ser.support.settings import Count, Natural, checked

MINUTES = 60  # short jobs start sooner
POLL_SECONDS = 20


class Partition(NamedTuple):
    has_gpus: bool
    cores: int  # of its largest node
    minutes: int | None


def _ask(command: str, *options: str) -> subprocess.CompletedProcess[str]:
    # Without the user's default filters: under SQUEUE_STATES=RUNNING, a waiting job would seem lost.
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("SINFO_", "SQUEUE_"))}
    arguments = [command, "--noheader", "--all", *options]
    return subprocess.run(arguments, capture_output=True, text=True, env=plain)


@cache
def partition(name: str | None) -> Partition:
    if not shutil.which("sinfo"):
        raise UserError("launcher=slurm needs Slurm's commands, which are not here. Try launcher=local.")
    answer = _ask("sinfo", "--exact", "--format=%P|%c|%l|%G")
    if answer.returncode:
        raise UserError(f"Slurm does not answer: {answer.stderr.strip()}")
    rows = [line.split("|") for line in answer.stdout.splitlines()]
    own = [row for row in rows if (row[0].rstrip("*") == name if name else row[0].endswith("*"))]
    if not own:
        raise unknown("launcher.partition", name or "default", {row[0].rstrip("*") for row in rows})
    limit = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", own[0][2])  # or "infinite"
    days, hours, minutes = map(int, limit.groups("0")) if limit else (0, 0, 0)
    return Partition(
        has_gpus=any(re.search(r"(^|,)gpu:", row[3]) for row in own),
        cores=max(int(row[1].rstrip("+")) for row in own),
        minutes=(24 * days + hours) * 60 + minutes or None,
    )


def request(what: str, config: DictConfig) -> str | int | None:
    """A job's "gres", "cpus" or "minutes": the user's setting, or one that the partition can grant."""
    SlurmJob.watcher = QueueWatcher()
    asked, trainer = config.launcher, config.trainer
    offered = partition(checked("launcher.partition", asked.partition, str | None))
    devices = checked("trainer.devices", trainer.devices, Count)
    if what == "cpus":
        cores = min(CORES_PER_DEVICE * devices, offered.cores)
        return checked("launcher.cpus", asked.cpus, Count | None) or cores
    if what == "minutes":
        minutes = min(MINUTES, offered.minutes or MINUTES)
        return checked("launcher.minutes", asked.minutes, Count | None) or minutes
    if (gpus := checked("launcher.gpus", asked.gpus, Natural | None)) is None:
        gpus = devices if offered.has_gpus and trainer.accelerator != "cpu" else 0
    return f"gpu:{gpus}" if gpus else None


class QueueWatcher(SlurmInfoWatcher):
    """Counts a job without a result as ended once its whole array has left the queue.

    submitit's own gives up on the sweep at the first lost job, and never notices one where `sacct` is off.
    """

    def __init__(self) -> None:
        super().__init__()
        self.asked_at = time.monotonic()
        self.queued: list[str] | None = None

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        if time.monotonic() - self.asked_at > POLL_SECONDS:
            answer = _ask("squeue", f"--user={getpass.getuser()}", "--format=%F")
            self.asked_at = time.monotonic()
            self.queued = None if answer.returncode else answer.stdout.split()
        return self.queued is not None and job_id.partition("_")[0] not in self.queued

    def get_info(self, job_id: str, mode: str = "standard") -> dict[str, str]:
        return {}
