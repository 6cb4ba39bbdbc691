"""Where a job's processes run: on which GPU, and as which ranks of a distributed run."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from filelock import Timeout
from joblib import cpu_count

from ser.errors import UserError
from ser.support.locks import file_lock
from ser.support.settings import Processes, checked

CORES_PER_DEVICE = 4


def usable_gpus(accelerator: str) -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` names them. Asking torch would cost every launcher its import."""
    if accelerator == "cpu":
        return []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = map(str.strip, visible.split(","))
        return list(takewhile(lambda name: name and not name.startswith("-"), names))
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return [str(number) for number in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]


def local_workers(asked: int | None, accelerator: str) -> int:
    if asked is not None:
        return checked("launcher.workers", asked, Processes)
    return len(usable_gpus(accelerator)) or max(cpu_count() // CORES_PER_DEVICE, min(2, cpu_count()))


@contextmanager
def free_gpu(gpus: list[str]) -> Iterator[str]:
    """Waits for one that none of this user's jobs holds. The system frees a killed job's lock."""
    folder = Path(tempfile.gettempdir()) / f"ser-gpus-{getpass.getuser()}"
    while True:
        for gpu in gpus:
            try:
                claim = file_lock(folder / gpu.replace("/", "-")).acquire(blocking=False)
            except Timeout:
                continue
            with claim:
                yield gpu
            return
        time.sleep(0.5)


def threads_for(processes: int) -> dict[str, str]:
    """Each process's share of the cores, unless the user or the launcher has set one."""
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 0))
    if "OMP_NUM_THREADS" in os.environ or (processes == 1 and not cores):
        return {}
    return {"OMP_NUM_THREADS": str(max(1, (cores or cpu_count()) // processes))}


def rank_environments(devices: int, nodes: int) -> list[dict[str, str]]:
    """The variables of each rank that this process is to start."""
    if "LOCAL_RANK" in os.environ:
        raise UserError("ser starts a process for each device itself. Run it without torchrun.")
    node, local_ranks = 0, list(range(devices))
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks > 1:
        found = int(os.environ["SLURM_STEP_NUM_NODES"])
        if found != nodes or tasks not in (nodes, nodes * devices):
            raise UserError(
                f"Slurm started {tasks} tasks on {found} nodes, but trainer.devices={devices} and "
                f"trainer.num_nodes={nodes}. Ask for as many nodes, with one task a node or one a device."
            )
        from lightning_fabric.plugins.environments import SLURMEnvironment

        slurm = SLURMEnvironment()
        node, address, port = slurm.node_rank(), slurm.main_address, str(slurm.main_port)
        local_ranks = local_ranks if tasks == nodes else [slurm.local_rank()]
    elif nodes > 1:
        rank, address, port = (
            os.environ.get(name, "") for name in ("NODE_RANK", "MASTER_ADDR", "MASTER_PORT")
        )
        if not (address and port.isdecimal() and rank.isdecimal() and int(rank) < nodes):
            raise UserError(
                f"trainer.num_nodes={nodes} needs launcher=slurm, or the same command on each node "
                f"with MASTER_ADDR, MASTER_PORT and NODE_RANK (0 to {nodes - 1}) set."
            )
        node = int(rank)
    else:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address, port = map(str, probe.getsockname())
    shared = {"MASTER_ADDR": address, "MASTER_PORT": port, "WORLD_SIZE": nodes * devices, "NODE_RANK": node}
    ranks = [shared | {"LOCAL_RANK": local, "RANK": node * devices + local} for local in local_ranks]
    return [{name: str(value) for name, value in rank.items()} | threads_for(len(ranks)) for rank in ranks]


def speaks_for_job(nodes: int) -> bool:
    """Whether this process reports the outcome, of those that Slurm or the user started for one job."""
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return os.environ["SLURM_PROCID"] == "0"
    return nodes == 1 or os.environ.get("NODE_RANK", "0") == "0"
