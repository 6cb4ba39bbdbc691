"""The processes of one distributed run. Each does the same steps, and the first alone writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

PATIENCE = timedelta(hours=6)  # the first rank may be waiting for a folder, or fitting slow heads


@dataclass(frozen=True)
class Ranks:
    """`devices` processes on each of `nodes`, of which this one is number `own`."""

    devices: int = 1
    nodes: int = 1
    own: int = 0

    @classmethod
    def from_environment(cls, devices: int, nodes: int) -> "Ranks":
        return cls(devices, nodes, int(os.environ["RANK"]) if devices * nodes > 1 else 0)

    @property
    def count(self) -> int:
        return self.devices * self.nodes

    @property
    def local(self) -> int:
        return self.own % self.devices

    @property
    def is_first(self) -> bool:
        return self.own == 0

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        """Connects the ranks, at MASTER_ADDR and MASTER_PORT. Lightning then uses the same group."""
        if self.count == 1:
            yield
            return
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=PATIENCE, world_size=self.count, rank=self.own)
        yield
        # Not after an error: this rank must report it before the others notice that it has gone.
        self.from_first(None)
        distributed.destroy_process_group()

    def from_first[Shared](self, value: Shared) -> Shared:
        """The first rank's `value`. Every rank must call it."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]
