"""LightningModules that train one network."""

import math
from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from ser.errors import UserError
from ser.support.seeded_layers import changing_state, own_generators
from ser.training.loaders import Examples, FitDataModule, Shuffled
from ser.training.plan import Plan

FUSED_STEPS = 16  # in one call, which cannot be interrupted


class Training(pl.LightningModule):
    """What all share: the loss by epoch, and the random state that a checkpoint must hold."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan, self.device_of_run = plan, plan.inputs.device
        on_gpu = [self.device_of_run.index] if self.device_of_run.type == "cuda" else []
        # A user's layers may draw from the global ones.
        self.generators = [*own_generators(plan.network), torch.default_generator]
        self.generators += [torch.cuda.default_generators[index] for index in on_gpu]
        self.losses: list[Any] = []

    def data(self) -> FitDataModule:
        raise NotImplementedError

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self.plan.context.on_step()

    def record(self, loss: Tensor) -> None:
        if not math.isfinite(loss.sum().item()):
            raise UserError(f"The loss of '{self.plan.name}' diverged. Lower its learning_rate.")
        self.losses.append(loss.tolist())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["losses"], checkpoint["generators"] = (
            self.losses,
            [each.get_state() for each in self.generators],
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.losses = checkpoint["losses"]
        for generator, state in zip(self.generators, checkpoint["generators"], strict=True):
            generator.set_state(state)


class Classifier(Training):
    """Minimises a network's loss. A user's callbacks can monitor it as `loss`."""

    strict_loading = False  # a checkpoint leaves out the frozen weights

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.network, self.total = plan.network, torch.zeros((), device=plan.inputs.device)

    def data(self) -> FitDataModule:
        plan = self.plan
        if plan.inputs.seconds is None:
            return FitDataModule(plan.examples, plan.order, dev=self._dev)
        workers = plan.context.trainer.workers
        return FitDataModule(plan.examples.on_cpu(), plan.order, workers, self._dev and self._dev.on_cpu())

    @property
    def _dev(self) -> Examples | None:
        dev = self.plan.dev
        return Examples(dev.inputs, dev.target.expected, torch.ones(len(dev.inputs))) if dev else None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["state_dict"] = changing_state(self)

    def validation_step(self, batch: Any) -> Tensor:
        return self.network(batch[0])

    def configure_optimizers(self) -> Any:
        optimiser, schedule = self.plan.optimiser_and_schedule()
        return [optimiser], [{"scheduler": schedule, "interval": "step"}] * (schedule is not None)

    def configure_gradient_clipping(self, optimizer: Any, *settings: Any, **named: Any) -> None:
        if limit := self.plan.gradient_limit:  # Lightning's own refuses fused optimisers
            nn.utils.clip_grad_norm_(self.parameters(), limit)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return [each.to(device) for each in batch]  # Lightning would take `Frames` apart

    def on_train_epoch_start(self) -> None:
        if self.plan.ranks.count > 1:  # each needs its own masks, and only the first one's state is saved
            for number, generator in enumerate(self.generators):
                generator.manual_seed(
                    hash((self.plan.rows.seed, self.current_epoch, self.plan.ranks.own, number))
                )

    def training_step(self, batch: Any) -> Tensor | None:
        inputs, expected, weights = batch
        loss = (self.plan.loss(self.network(inputs), expected) * weights).mean()
        self.total += loss.detach()
        if self.plan.context.trainer.callbacks:  # it is slow
            self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(expected))
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.trainer.is_last_batch:  # before any callback saves the epoch
            self.record(self.trainer.strategy.reduce(self.total / len(self.plan.order)))
            self.total.zero_()


class FusedClassifier(Classifier):
    """Kernels take the steps, several in a call, since Lightning's own step costs as much as one of them."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.automatic_optimization = False

    def data(self) -> FitDataModule:
        return FitDataModule(_Unchanged(), _Runs(**vars(self.plan.order)), dev=self._dev)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def on_train_start(self) -> None:
        assert self.plan.fused is not None
        self.steps = self.plan.fused(self.plan, self.trainer.optimizers[0], self.lr_schedulers())

    def training_step(self, batch: Any) -> None:
        self.total += self.steps(batch)


class _Runs(Shuffled):
    """Runs of full batches, (batches, batch_size)."""

    def __len__(self) -> int:
        return math.ceil(self.count / FUSED_STEPS)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.batches(self.epoch).split(FUSED_STEPS))


class _Unchanged(torch.utils.data.Dataset):
    def __getitem__(self, rows: Tensor) -> Tensor:
        return rows
