"""Early stopping on the development clips, and the curves of a training as it goes."""

import math
import time
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from ser.parts.targets import MERITS
from ser.support.progress import say
from ser.support.seeded_layers import changing_state
from ser.training.plan import Plan

LEAST_PATIENCE = 3  # epochs; of a longer training, a third
SLOW_SECONDS = 10  # of an epoch that is worth a line


class BestEpoch(pl.Callback):
    """Keeps the weights of the epoch with the best merit, which callbacks can monitor as `dev_merit`."""

    def __init__(self, plan: Plan) -> None:
        assert plan.dev is not None
        self.plan, self.target = plan, plan.dev.target
        self.outputs: list[Tensor] = []
        self.merits: list[float] = []
        self.weights: dict[str, Tensor] = {}

    @property
    def epoch(self) -> int:
        """From 1. Of equals, the last, which is the better trained."""
        return len(self.merits) - self.merits[::-1].index(max(self.merits))

    def on_validation_batch_end(self, *arguments: Any, **named: Any) -> None:
        self.outputs.append(arguments[2])  # after the trainer and the module

    def on_validation_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        merit = self.plan.ranks.from_first(self.target.merit(torch.cat(self.outputs).float()))
        self.outputs.clear()
        self.merits.append(merit if math.isfinite(merit) else -math.inf)
        module.log("dev_merit", merit)
        if self.epoch == len(self.merits):
            state = changing_state(self.plan.network)
            self.weights = {name: each.to("cpu", copy=True) for name, each in state.items()}
        self.on_train_start(trainer, module)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        """A training may be resumed from the very epoch at which it stopped."""
        patience = max(LEAST_PATIENCE, self.plan.epochs // 3)
        trainer.should_stop |= bool(self.merits) and len(self.merits) - self.epoch >= patience

    def state_dict(self) -> dict[str, Any]:
        return {"merits": self.merits, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.merits, self.weights = state_dict["merits"], state_dict["weights"]

    def restore(self) -> None:
        self.plan.network.load_state_dict(self.weights, strict=False)
        self.plan.network.to(self.plan.inputs.device)  # a part adopts its kept tensors
        self.plan.context.chosen[f"{self.plan.name}_epoch"] = self.epoch


def curves_of(plan: Plan, losses: list[float], best: BestEpoch | None) -> dict[str, list[float]]:
    return {plan.name: losses} | ({f"{plan.name}_dev": best.merits} if best else {})


class Epochs(pl.Callback):
    """Tells of each epoch of a training on waveforms, since it may take hours."""

    def __init__(self, plan: Plan, best: BestEpoch | None) -> None:
        self.plan, self.best = plan, best

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.began = time.monotonic()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        plan, seconds = self.plan, time.monotonic() - self.began
        plan.context.on_epoch(curves_of(plan, module.losses, self.best))
        if seconds > SLOW_SECONDS:
            dev = (
                f", development {MERITS[plan.rows.target.kind]} {self.best.merits[-1]:.3f}"
                if self.best
                else ""
            )
            epoch = f"epoch {len(module.losses)} of {plan.epochs}"
            say(f"{plan.name}, {epoch}: loss {module.losses[-1]:.3f}{dev}, {seconds:.0f} s")
