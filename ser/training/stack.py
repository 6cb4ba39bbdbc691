"""The small networks of several folds as one stacked network, since a GPU idles between one's steps.

Each member keeps its own clips, batches, batch-norm statistics and schedule, so it ends as it would alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import Sampler

from ser.parts import Inputs
from ser.training.adamw import StackedAdamW, scheduled_factors
from ser.training.classifier import Training
from ser.training.loaders import Examples, FitDataModule
from ser.training.plan import Plan
from ser.training.widening import run_widened


def stacking_key(plan: Plan) -> str:
    """Plans stack if these are equal. With one seed and shape, members also draw the same dropout masks."""
    shapes = [tensor.shape for tensor in plan.network.state_dict().values()]
    settings = (
        plan.epochs,
        plan.order.batch_size,
        plan.make_optimiser,
        plan.one_cycle,
        plan.loss,
        plan.rows.seed,
    )
    return repr([plan.name, plan.network, shapes, plan.inputs.first.shape, settings])


class Stack(Training):
    """Members take their n-th step together. One with fewer steps is copied out once it has taken them."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        super().__init__(plans[0])
        self.plans, self.members = plans, nn.ModuleList(plan.network for plan in plans)
        first = plans[0].network
        self.shapes = {name: each.shape for name, each in first.named_parameters()}
        # One tensor (members, weights), so that an optimiser's step is a few operations.
        rows = [
            torch.cat([each.detach().flatten() for each in member.parameters()]) for member in self.members
        ]
        self.weights = nn.Parameter(torch.stack(rows))
        self.statistics = nn.Module()
        self.statistic_names = [name for name, _ in first.named_buffers()]
        for number, name in enumerate(self.statistic_names):
            self.statistics.register_buffer(
                str(number), torch.stack([m.get_buffer(name) for m in self.members])
            )
        self.recent: list[Tensor] = []

    def data(self) -> FitDataModule:
        members = [(p.inputs.whole(), p.examples.expected, p.examples.weights) for p in self.plans]
        inputs, expected, weights = map(torch.cat, zip(*members, strict=True))
        return FitDataModule(Examples(Inputs.of(inputs), expected, weights), _Orders(self.plans))

    def configure_optimizers(self) -> Optimizer:
        if not self.plan.one_cycle:
            return self.plan.make_optimiser([self.weights])
        longest = max(plan.steps for plan in self.plans)
        by_steps = {plan.steps: plan for plan in self.plans}
        tables = {
            steps: scheduled_factors(*plan.optimiser_and_schedule(), steps, longest)
            for steps, plan in by_steps.items()
        }
        factors = torch.stack([tables[plan.steps] for plan in self.plans], dim=2)
        return StackedAdamW(self.weights, factors.to(self.weights.device))

    def configure_gradient_clipping(self, optimizer: Any, *settings: Any, **named: Any) -> None:
        if (limit := self.plan.gradient_limit) and (gradient := self.weights.grad) is not None:
            gradient.mul_((limit / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp_max(1))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def tensors(self) -> dict[str, Tensor]:
        """The members' parameters and buffers by name, each with the members along its first axis."""
        pieces = self.weights.split([shape.numel() for shape in self.shapes.values()], dim=1)
        named = zip(self.shapes.items(), pieces, strict=True)
        parameters = {name: piece.view(-1, *shape) for (name, shape), piece in named}
        return parameters | dict(zip(self.statistic_names, self.statistics.buffers(), strict=True))

    def training_step(self, batch: Any) -> Tensor:
        inputs, expected, weights = batch  # (batch_size, members, ...)
        outputs = run_widened(self.plan.network, self.tensors(), inputs).flatten(0, 1)
        losses = self.plan.loss(outputs, expected.transpose(0, 1).flatten(0, 1))
        losses = (losses.view_as(weights.T) * weights.T).mean(dim=1)
        self.recent.append(losses.detach())
        return losses.sum()

    @torch.no_grad()
    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        for number, plan in enumerate(self.plans):
            if plan.steps == self.global_step:
                plan.network.load_state_dict({name: each[number] for name, each in self.tensors().items()})
        if self.trainer.is_last_batch:
            self.record(torch.stack(self.recent))
            self.recent.clear()

    def curves(self) -> Iterator[list[float]]:
        """Each member's loss by its own epochs."""
        by_member = torch.tensor(self.losses).flatten(0, 1).T
        for plan, losses in zip(self.plans, by_member, strict=True):
            yield losses[: plan.steps].view(plan.epochs, -1).mean(dim=1).tolist()


class _Orders(Sampler[Tensor]):
    """(batch_size, members) rows of the members' joined inputs. An epoch is that of the largest member."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.orders, self.device, self.epoch = [plan.order for plan in plans], plans[0].inputs.device, 0

    def __len__(self) -> int:
        return max(map(len, self.orders))

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Tensor]:
        members, offset = [], 0
        for order in self.orders:
            epoch, done = divmod(self.epoch * len(self), len(order))
            epochs = range(epoch, epoch + 1 + (done + len(self) - 1) // len(order))
            members.append(
                torch.cat([order.batches(each) for each in epochs])[done : done + len(self)] + offset
            )
            offset += order.rows
        return iter(torch.stack(members, dim=2).to(self.device))
