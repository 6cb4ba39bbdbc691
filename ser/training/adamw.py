"""AdamW's schedule as a table, for steps that torch's optimiser does not take itself."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def step_factors(settings: dict[str, Any], step: int) -> list[float]:
    """From AdamW's `settings`, with its corrections for that `step`, which counts from 1.

    They are the weights' decay, the rates of the two moving averages, the step's size, and epsilon.
    """
    rate, (mean_decay, square_decay) = settings["lr"], settings["betas"]
    filled = (1 - square_decay**step) ** 0.5
    size, shrink = rate * filled / (1 - mean_decay**step), 1 - rate * settings["weight_decay"]
    return [shrink, 1 - mean_decay, 1 - square_decay, size, settings["eps"] * filled]


def scheduled_factors(optimiser: Optimizer, schedule: Any, steps: int, rows: int) -> Tensor:
    """(rows, 5): the `step_factors` of each of `steps`, and then the last again. It uses up the schedule."""
    optimiser.zero_grad()
    optimiser.step()  # this changes nothing, but tells the schedule that it has an optimiser at work
    table = []
    for step in range(1, steps + 1):
        table.append(step_factors(optimiser.param_groups[0], step))
        schedule.step()
    return torch.tensor(table + table[-1:] * (rows - steps))


class StackedAdamW(Optimizer):
    """For `weights` (members, weights), each member by its own `factors` (steps, 5, members)."""

    def __init__(self, weights: nn.Parameter, factors: Tensor) -> None:
        super().__init__([weights], {"taken": 0})
        self.factors = factors[..., None]
        self.state[weights] = {name: torch.zeros_like(weights) for name in ("mean", "mean_square")}

    def step(self, closure: Any = None) -> Any:
        loss, (group,) = closure(), self.param_groups
        (weights,), factors = group["params"], self.factors[group["taken"]]
        shrink, mean_rate, square_rate, size, epsilon = factors.unbind()
        with torch.no_grad():
            mean = self.state[weights]["mean"].lerp_(weights.grad, mean_rate)
            square = self.state[weights]["mean_square"].lerp_(weights.grad.square(), square_rate)
            weights.mul_(shrink).addcmul_(mean / square.sqrt().add_(epsilon), size, value=-1)
        group["taken"] += 1
        return loss
