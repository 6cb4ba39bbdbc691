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

from ser.parts import Context, Development, Inputs, TrainingRows
from ser.parts.targets import loss_weights
from ser.support.ranks import Ranks
from ser.training.loaders import Examples, Redrawn, Shuffled

MakeOptimiser = Callable[[Iterable[nn.Parameter]], Optimizer]
Loss = Callable[[Tensor, Tensor], Tensor]
Steps = Callable[[Tensor], float]  # takes a step on each of (batches, rows), and sums their losses


def cross_entropy(logits: Tensor, expected: Tensor, smoothing: float = 0) -> Tensor:
    """(batch, classes), and labels (batch,) or shares (batch, classes) -> each row's loss (batch,)."""
    is_label = expected.ndim == 1  # shares are smooth already
    return functional.cross_entropy(logits, expected, reduction="none", label_smoothing=smoothing * is_label)


def squared_error(outputs: Tensor, ratings: Tensor) -> Tensor:
    """Both (batch, ratings) -> each row's loss (batch,)."""
    return (outputs - ratings).square().mean(dim=1)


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
    dev: Development | None = None
    clip: float | None = None

    @property
    def context(self) -> Context:
        return self.rows.context

    @property
    def ranks(self) -> Ranks:
        """On cached features, talking would cost more than it saves."""
        return Ranks() if isinstance(self.inputs.first, Tensor) else self.context.ranks

    @property
    def examples(self) -> Examples:
        return Examples(self.inputs, self.rows.target.expected, loss_weights(self.rows.target), self.ranks)

    @property
    def gradient_limit(self) -> float | None:
        return self.context.trainer.gradient_clip_val or self.clip

    @cached_property
    def order(self) -> Shuffled:
        settings = self.batch_size, self.rows.seed, self.is_small
        if self.inputs.seconds is None:
            return Shuffled(len(self.inputs), *settings, None, self.ranks.count)
        families = self.rows.families.cpu()
        seconds = self.inputs.seconds[self.inputs.rows][families[:, 0]]
        return Redrawn(len(families), *settings, seconds, self.ranks.count, families=families)

    @property
    def steps(self) -> int:
        return self.epochs * math.ceil(len(self.order) / self.context.trainer.accumulate_grad_batches)

    def optimiser_and_schedule(self) -> tuple[Optimizer, OneCycleLR | None]:
        optimiser = self.make_optimiser(self.network.parameters())
        peaks = [group["lr"] for group in optimiser.param_groups]
        return optimiser, OneCycleLR(optimiser, peaks, total_steps=self.steps) if self.one_cycle else None
