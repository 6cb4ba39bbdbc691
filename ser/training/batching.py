"""A training's rows, in shuffled batches."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ser.errors import UserError
from ser.frames import Value
from ser.support.ranks import Ranks

Batch = tuple[Value, Tensor, Tensor]  # inputs, labels, weights


class Batches:
    """Shuffled batches that stay on their device. The order follows from seed and epoch alone.

    Each of `ranks` takes its share of every batch, so no row is repeated or left out.
    """

    def __init__(self, whole: Batch, batch_size: int, seed: int, ranks: Ranks) -> None:
        self.whole, self.seed, self.ranks = whole, seed, ranks
        self.rows = len(whole[0])
        if ranks.count > max(1, self.rows // 2):
            raise UserError(f"{self.rows} training clips are too few for {ranks.count} processes.")
        # Batches are of near-equal size, and never of one row, which batch norm cannot take.
        self.count = max(1, min(math.ceil(self.rows / batch_size), self.rows // (2 * ranks.count)))
        self.epoch = 0

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        """One item, the rows of each batch in an epoch: Lightning's own step costs as much as a small one."""
        generator = torch.Generator().manual_seed(hash((self.seed, self.epoch)))
        yield torch.randperm(self.rows, generator=generator).to(self.whole[1].device).tensor_split(self.count)

    def __len__(self) -> int:
        return 1

    def take(self, rows: Tensor) -> Batch:
        inputs, labels, weights = self.whole
        if self.ranks.count == 1:
            return inputs[rows], labels[rows], weights[rows]
        own = rows[self.ranks.own :: self.ranks.count]
        # DDP averages the ranks' means, whose shares may differ by a row.
        return inputs[own], labels[own], weights[own] * (len(own) * self.ranks.count / len(rows))
