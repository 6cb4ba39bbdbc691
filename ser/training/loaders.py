"""A fit's inputs as a LightningDataModule: shuffled batches, read ahead where they come from files."""

import math
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from ser.errors import UserError
from ser.parts import Inputs
from ser.support.processes import can_fork
from ser.support.ranks import Ranks

POOL = 8  # batches whose clips are sorted by length together: more would pad less, and shuffle less
FEW_BATCHES = 10
MOST_WORKERS = 8
SHARED, WORKER_BYTES = Path("/dev/shm"), 2**26  # batches pass through it, and a container has little
CPU = torch.device("cpu")


@dataclass
class Shuffled(Sampler[Tensor]):
    """The rows of each batch, in an order that follows from seed and epoch alone.

    Batches are of near-equal size, and never of one row, which batch norm cannot take. If `full`, they are
    of one size: the rest waits for another epoch or, if rows are few, is filled from the epoch's start.
    Given `seconds` (rows,), a batch holds clips of similar length.
    """

    rows: int
    batch_size: int
    seed: int = 0
    full: bool = False
    seconds: Tensor | None = None
    ranks: int = 1
    epoch: int = 0

    def __post_init__(self) -> None:
        if self.ranks > max(1, self.rows // 2):
            raise UserError(f"{self.rows} training clips are too few for {self.ranks} processes.")
        self.batch_size = min(max(self.batch_size, 2), self.rows) if self.full else self.batch_size

    def __len__(self) -> int:
        return self.count

    @property
    def count(self) -> int:
        batches = math.ceil(self.rows / self.batch_size)
        if self.full:
            return batches if batches <= FEW_BATCHES else self.rows // self.batch_size
        return max(1, min(batches, self.rows // (2 * self.ranks)))

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.batches(self.epoch))

    def batches(self, epoch: int) -> Any:
        """Each batch's rows; if `full`, as one tensor (batches, batch_size)."""
        generator = torch.Generator().manual_seed(hash((self.seed, epoch)))
        order = torch.randperm(self.rows, generator=generator)
        if self.full:
            return order.repeat(2)[: self.count * self.batch_size].view(self.count, -1)
        batches = list(order.tensor_split(self.count))
        if self.seconds is None:
            return batches
        for first in range(0, len(batches), POOL):
            pool = torch.cat(own := batches[first : first + POOL])
            batches[first : first + POOL] = pool[self.seconds[pool].argsort(stable=True)].split(
                list(map(len, own))
            )
        return [batches[number] for number in torch.randperm(self.count, generator=generator).tolist()]


@dataclass
class Redrawn(Shuffled):
    """An epoch takes one of each clip's versions, and distorts it anew. `families` is (rows, versions).

    Workers do not know the epoch, so the draw's number goes with the rows, in multiples of their count.
    """

    families: Tensor = field(kw_only=True)

    def batches(self, epoch: int) -> Any:
        generator = torch.Generator().manual_seed(hash((self.seed, epoch, 1)))
        versions = torch.randint(self.families.shape[1], (self.rows, 1), generator=generator)
        draw = int(torch.randint(1, 2**30, (), generator=generator))
        chosen = self.families.gather(1, versions)[:, 0] + draw * self.families.numel()
        return [chosen[rows] for rows in super().batches(epoch)]


@dataclass(frozen=True)
class Examples(Dataset):
    """A batch's rows -> its inputs, targets and weights. Each of `ranks` takes its share, so none repeats."""

    inputs: Inputs | Mapping[str, Inputs]
    expected: Tensor  # labels, shares or ratings
    weights: Tensor
    ranks: Ranks = field(default_factory=Ranks)

    def __getitem__(self, rows: Tensor) -> tuple[Any, Tensor, Tensor]:
        own = rows[self.ranks.own :: self.ranks.count] if self.ranks.count > 1 else rows
        inputs = self.inputs
        if isinstance(inputs, Inputs) and inputs.seconds is not None:
            inputs, own = inputs.drawn(int(rows[0]) // len(inputs)), own % len(inputs)
        weights = self.weights[own]
        if self.ranks.count > 1:  # DDP averages the ranks' means, whose shares may differ by a row
            weights = weights * (len(own) * self.ranks.count / len(rows))
        if isinstance(inputs, Inputs):
            return inputs.take(own), self.expected[own], weights
        return {name: each.take(own) for name, each in inputs.items()}, self.expected[own], weights

    def on_cpu(self) -> "Examples":
        """For worker processes, which cannot use a GPU."""
        inputs: Any = self.inputs
        if isinstance(inputs, Inputs):
            inputs = replace(inputs, device=CPU)
        return Examples(inputs, self.expected.cpu(), self.weights.cpu(), self.ranks)


def loader(examples: Any, batches: Any, workers: int | None = 0) -> DataLoader:
    """`batches` gives each batch's rows. With `workers` None, there is one for every second core."""
    if workers is None:
        room = shutil.disk_usage(SHARED).free // WORKER_BYTES if can_fork() and SHARED.is_dir() else 0
        workers = min(MOST_WORKERS, max(1, torch.get_num_threads() // 2), room)
    return DataLoader(
        examples,
        batch_size=None,
        sampler=batches,
        collate_fn=_as_it_is,
        num_workers=workers,
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        persistent_workers=workers > 0,
        generator=torch.Generator(),  # or each epoch would draw from the global one
    )


def _as_it_is(batch: Any) -> Any:
    return batch


class FitDataModule(pl.LightningDataModule):
    """What every training's Trainer is handed. `order` has `set_epoch`, and gives indices into `examples`."""

    def __init__(
        self, examples: Any, order: Any, workers: int | None = 0, dev: Examples | None = None
    ) -> None:
        super().__init__()
        self.examples, self.order, self.workers, self.dev = examples, order, workers, dev

    def train_dataloader(self) -> DataLoader:
        return loader(self.examples, self.order, self.workers)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self.in_order(self.dev) if self.dev else []

    def in_order(self, examples: Examples) -> DataLoader:
        return loader(
            examples, torch.arange(len(examples.expected)).split(self.order.batch_size), self.workers
        )

    def state_dict(self) -> dict[str, Any]:
        """Saved after an epoch. Workers begin to read before Lightning says which epoch it resumes."""
        return {"next_epoch": self.order.epoch + 1}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.order.set_epoch(state_dict["next_epoch"])
