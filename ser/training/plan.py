"""One network's training, before it is decided how it runs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from ser.parts import Context, Inputs, TrainingRows
from ser.support.ranks import Ranks
from ser.training.loaders import Shuffled

MakeOptimiser = Callable[[Iterable[nn.Parameter]], Optimizer]
Loss = Callable[[Tensor, Tensor], Tensor]
Steps = Callable[[Tensor], float]  # takes a step on each of (batches, rows), and sums their losses


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """(batch, classes), (batch,) -> each row's loss (batch,)."""
    return functional.cross_entropy(logits, labels, reduction="none")


@dataclass(frozen=True, eq=False)
class Plan:
    """The arguments of `train`."""

    name: str
    network: nn.Module
    inputs: Inputs
    rows: TrainingRows
    epochs: int
    batch_size: int
    make_optimiser: MakeOptimiser
    one_cycle: bool
    loss: Loss
    is_small: bool
    fused: Callable[["Plan", Optimizer, Any], Steps] | None  # the last is the schedule

    @property
    def context(self) -> Context:
        return self.rows.context

    @property
    def ranks(self) -> Ranks:
        """On cached features, talking would cost more than it saves."""
        return Ranks() if isinstance(self.inputs.first, Tensor) else self.context.ranks

    @cached_property
    def order(self) -> Shuffled:
        seconds = None if self.inputs.seconds is None else self.inputs.seconds[self.inputs.rows]
        return Shuffled(
            len(self.inputs), self.batch_size, self.rows.seed, self.is_small, seconds, self.ranks.count
        )

    @property
    def steps(self) -> int:
        return self.epochs * math.ceil(len(self.order) / self.context.trainer.accumulate_grad_batches)

    def optimiser_and_schedule(self) -> tuple[Optimizer, OneCycleLR | None]:
        optimiser = self.make_optimiser(self.network.parameters())
        peaks = [group["lr"] for group in optimiser.param_groups]
        return optimiser, OneCycleLR(optimiser, peaks, total_steps=self.steps) if self.one_cycle else None
