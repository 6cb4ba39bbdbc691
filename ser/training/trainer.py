"""The one LightningModule and Trainer set-up that fits every network. Import it inside `fit`."""

import logging
import math
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from ser.errors import UserError
from ser.frames import Value
from ser.parts import TrainingRows
from ser.support.devices import uses_gpu_kernels
from ser.support.progress import say
from ser.support.ranks import Ranks
from ser.support.seeded_layers import Dropout
from ser.training.batching import Batches
from ser.training.checkpoints import Checkpoint
from ser.training.graphs import Replayed, SharedGPU, own_stream

# Otherwise every fold repeats a page of notices and tips.
for _name in ("pytorch_lightning", "lightning_fabric"):
    logging.getLogger(_name).setLevel(logging.WARNING)
warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")

MakeOptimiser = Callable[[Iterable[nn.Parameter]], Optimizer]
Loss = Callable[[Tensor, Tensor], Tensor]
Steps = Callable[[Sequence[Tensor]], float]  # trains on some batches' rows, and sums their losses
MakeSteps = Callable[[Batches, Optimizer, Any], Steps]  # the last is the schedule

FUSED_STEPS = 16  # in one call, which cannot be interrupted


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """(batch, classes), (batch,) -> each row's loss (batch,)."""
    return F.cross_entropy(logits, labels, reduction="none")


@dataclass(frozen=True)
class Plan:
    """One training."""

    name: str
    batches: Batches
    epochs: int
    loss: Loss
    optimiser: Optimizer
    schedule: OneCycleLR | None


class Classifier(pl.LightningModule):
    """Minimises a network's weighted loss for a fixed number of epochs; nothing is validated or chosen."""

    def __init__(self, network: nn.Module, plan: Plan, rows: TrainingRows) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.plan, self.on_step = network, plan, rows.on_step
        self.gradient_limit = rows.trainer.get("gradient_clip_val")
        self.generators = _generators(network, rows.labels.device)
        self.checkpoint = Checkpoint(plan.name, rows, plan.batches.ranks)
        self.on_terminate = signal.getsignal(signal.SIGTERM)
        self.total_loss = torch.zeros((), device=rows.labels.device)
        self.curve: list[float] = []

    def configure_optimizers(self) -> Optimizer:
        return self.plan.optimiser

    def on_train_start(self) -> None:
        # Lightning's own handler would end the program with a status of success.
        if threading.current_thread() is threading.main_thread() and self.on_terminate is not None:
            signal.signal(signal.SIGTERM, self.on_terminate)

    def on_train_epoch_start(self) -> None:
        batches = self.plan.batches
        if batches.ranks.count > 1:  # each rank needs its own masks, and only the first one's state is saved
            for number, generator in enumerate(self.generators):
                generator.manual_seed(hash((batches.seed, batches.epoch, batches.ranks.own, number)))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def training_step(self, epoch: tuple[Tensor, ...]) -> None:
        with torch.autocast(self.device.type, enabled=False):  # mixed precision is for the forward pass alone
            for rows in epoch:
                self.on_step()
                self.find_gradients(rows)
                self.plan.optimiser.step()
                if self.plan.schedule is not None:
                    self.plan.schedule.step()

    def find_gradients(self, rows: Tensor) -> None:
        self.plan.optimiser.zero_grad()
        self.add_gradients(rows)

    def add_gradients(self, rows: Tensor) -> None:
        inputs, labels, weights = self.plan.batches.take(rows)
        with self.trainer.precision_plugin.forward_context():
            loss = (self.plan.loss(self.network(inputs), labels) * weights).mean()
        torch.clear_autocast_cache()  # its copies of the weights would outlive the step
        self.manual_backward(loss)
        if self.gradient_limit:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.gradient_limit)
        self.total_loss.add_(loss.detach())

    def on_train_epoch_end(self) -> None:
        self.curve.append(float(self.trainer.strategy.reduce(self.total_loss / self.plan.batches.count)))
        if not math.isfinite(self.curve[-1]):
            raise UserError(f"The loss of '{self.plan.name}' diverged. Lower its learning_rate.")
        self.total_loss.zero_()
        self.plan.batches.epoch += 1
        if self.checkpoint.is_due(finished=self.plan.batches.epoch == self.plan.epochs):
            self.checkpoint.save(
                {name: part.state_dict() for name, part in self._stateful().items()}
                | {"curve": self.curve, "generators": [each.get_state() for each in self.generators]}
            )

    def resume(self) -> None:
        if (state := self.checkpoint.load()) is None:
            return
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])
        for generator, saved in zip(self.generators, state["generators"], strict=True):
            generator.set_state(saved)
        self.curve, self.plan.batches.epoch = state["curve"], len(state["curve"])
        say(f"Going on with '{self.plan.name}' after epoch {self.plan.batches.epoch} of {self.plan.epochs}.")

    def _stateful(self) -> dict[str, Any]:
        parts = {"network": self.network, "optimiser": self.plan.optimiser, "schedule": self.plan.schedule}
        return {name: part for name, part in parts.items() if part is not None}


class FusedClassifier(Classifier):
    """Kernels take the steps."""

    def __init__(self, network: nn.Module, plan: Plan, rows: TrainingRows, make_steps: MakeSteps) -> None:
        super().__init__(network, plan, rows)
        self.make_steps = make_steps

    def on_train_start(self) -> None:
        super().on_train_start()
        # Only now, as Lightning has just dropped the gradients.
        self.steps = self.make_steps(self.plan.batches, self.plan.optimiser, self.plan.schedule)

    def training_step(self, epoch: tuple[Tensor, ...]) -> None:
        for first in range(0, len(epoch), FUSED_STEPS):
            self.on_step()
            self.total_loss += self.steps(epoch[first : first + FUSED_STEPS])


class GraphedClassifier(Classifier):
    """CUDA graphs find the gradients. The optimiser stays outside, as the schedule changes its momentum."""

    def __init__(self, network: nn.Module, plan: Plan, rows: TrainingRows) -> None:
        super().__init__(network, plan, rows)
        self.replayed = Replayed(self._in_place, _own_generators(network))

    def find_gradients(self, rows: Tensor) -> None:
        self.replayed(rows)

    def _in_place(self, rows: Tensor) -> None:
        self.plan.optimiser.zero_grad(set_to_none=False)
        self.add_gradients(rows)


def _own_generators(network: nn.Module) -> list[torch.Generator]:
    return [layer.generator for layer in network.modules() if isinstance(layer, Dropout) and layer.generator]


def _generators(network: nn.Module, device: torch.device) -> list[torch.Generator]:
    """Those of our layers, and the global ones that a user's may draw from."""
    on_gpu = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
    return [*_own_generators(network), torch.default_generator, *on_gpu]


def train(
    name: str,
    network: nn.Module,
    inputs: Value,
    rows: TrainingRows,
    *,
    epochs: int,
    batch_size: int,
    optimiser: MakeOptimiser,
    one_cycle: bool = False,
    loss: Loss = cross_entropy,
    fused: MakeSteps | None = None,
) -> None:
    """Fit `network` in place on the inputs' device, with classes balanced, and leave it in eval mode.

    The loss by epoch goes to `rows.curves[name]`. A long training goes on from `rows.checkpoints`.
    One on waveforms is shared among `rows.ranks`; on tensors, talking would cost more than it saves.
    `fused` takes the steps, unless `rows.trainer` asks for mixed precision or clipping.
    """
    device = inputs.device
    ranks = Ranks() if isinstance(inputs, Tensor) else rows.ranks
    batches = Batches((inputs, rows.labels, rows.weights), batch_size, rows.seed, ranks)
    stepper = optimiser(network.train().parameters())
    peaks = [group["lr"] for group in stepper.param_groups]
    schedule = OneCycleLR(stepper, peaks, total_steps=batches.count * epochs) if one_cycle else None
    plan = Plan(name, batches, epochs, loss, stepper, schedule)
    precision = rows.trainer.get("precision", "32-true")
    classifier: Classifier
    if graphed := isinstance(inputs, Tensor) and uses_gpu_kernels(device):
        classifier = GraphedClassifier(network, plan, rows)
    elif fused and precision == "32-true" and not rows.trainer.get("gradient_clip_val"):
        classifier = FusedClassifier(network, plan, rows, fused)
    else:
        classifier = Classifier(network, plan, rows)
    classifier.resume()
    trainer = pl.Trainer(
        accelerator=SharedGPU() if uses_gpu_kernels(device) else device.type,
        devices=[device.index] if device.type == "cuda" and ranks.count == 1 else ranks.devices,
        num_nodes=ranks.nodes,
        strategy="ddp" if ranks.count > 1 else "auto",
        use_distributed_sampler=False,
        max_epochs=epochs - batches.epoch,
        # Under Slurm a Trainer resumes from any checkpoint in its folder, such as another fold's.
        default_root_dir=os.devnull,
        plugins=[LightningEnvironment()],  # the ranks are ours, whatever cluster they run on
        barebones=True,
        precision=precision,
    )
    try:
        with own_stream(device) if graphed else nullcontext():
            trainer.fit(classifier, batches)
    except SystemExit as stop:  # Lightning's answer to Ctrl-C
        raise stop.__context__ or stop from None
    network.to(device).eval()  # Lightning leaves it on the CPU
    rows.curves[name] = classifier.curve
