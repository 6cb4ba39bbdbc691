"""The one LightningModule and Trainer set-up that fits every network. Import it inside `fit`."""

import logging
import math
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from ser.errors import UserError
from ser.parts import TrainingRows

# Otherwise every fold repeats a page of notices and tips.
for _name in ("pytorch_lightning.utilities.rank_zero", "lightning_fabric.utilities.rank_zero"):
    logging.getLogger(_name).setLevel(logging.WARNING)
warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")

Batch = tuple[Tensor, Tensor, Tensor]
MakeOptimiser = Callable[[Iterable[nn.Parameter]], Optimizer]
Loss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """(batch, classes), (batch,) -> each row's loss (batch,)."""
    return F.cross_entropy(logits, labels, reduction="none")


class Batches:
    """Shuffled batches of tensors that stay on their device. The order follows from seed and epoch alone."""

    def __init__(self, tensors: Batch, batch_size: int, seed: int) -> None:
        self.tensors, self.seed = tensors, seed
        self.rows = len(tensors[0])
        # Batches are of near-equal size, and never of one row, which batch norm cannot take.
        self.count = max(1, min(math.ceil(self.rows / batch_size), self.rows // 2))
        self.epoch = 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(hash((self.seed, self.epoch)))
        order = torch.randperm(self.rows, generator=generator).to(self.tensors[0].device)
        inputs, labels, weights = self.tensors
        for rows in order.tensor_split(self.count):
            yield inputs[rows], labels[rows], weights[rows]


class Classifier(pl.LightningModule):
    """Minimises a network's weighted loss for a fixed number of epochs; nothing is validated or chosen."""

    def __init__(
        self,
        network: nn.Module,
        batches: Batches,
        loss: Loss,
        optimiser: MakeOptimiser,
        one_cycle: bool,
        on_step: Callable[[], None],
    ) -> None:
        super().__init__()
        self.network, self.batches, self.loss = network, batches, loss
        self.make_optimiser, self.one_cycle, self.on_step = optimiser, one_cycle, on_step
        self.step_losses: list[Tensor] = []
        self.epoch_losses: list[Tensor] = []

    def training_step(self, batch: Batch) -> Tensor:
        self.on_step()
        inputs, labels, weights = batch
        loss = (self.loss(self.network(inputs), labels) * weights).mean()
        self.step_losses.append(loss.detach())  # `self.log` would add a third to the step
        return loss

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch

    def on_train_epoch_end(self) -> None:
        self.epoch_losses.append(torch.stack(self.step_losses).mean())
        self.step_losses.clear()
        self.batches.epoch = self.current_epoch + 1

    def configure_optimizers(self) -> Any:
        optimiser = self.make_optimiser(self.network.parameters())
        if not self.one_cycle:
            return optimiser
        steps = len(self.batches) * (self.trainer.max_epochs or 1)
        schedule = OneCycleLR(optimiser, optimiser.defaults["lr"], total_steps=steps)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def train(
    name: str,
    network: nn.Module,
    inputs: Tensor,
    rows: TrainingRows,
    *,
    epochs: int,
    batch_size: int,
    optimiser: MakeOptimiser,
    one_cycle: bool = False,
    loss: Loss = cross_entropy,
) -> None:
    """Fit `network` in place on the inputs' device, with classes balanced, and leave it in eval mode.

    The loss by epoch goes to `rows.curves[name]`.
    """
    device = inputs.device
    batches = Batches((inputs, rows.labels, rows.weights), batch_size, rows.seed)
    classifier = Classifier(network.train(), batches, loss, optimiser, one_cycle, rows.on_step)
    # Under Slurm a Trainer resumes from any checkpoint in its folder, such as another fold's.
    with tempfile.TemporaryDirectory() as own_folder:
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            max_epochs=epochs,
            default_root_dir=own_folder,
            plugins=[LightningEnvironment()],  # this fit is one process, whatever cluster it runs on
            barebones=True,
            **rows.trainer,
        )
        trainer.fit(classifier, batches)
    network.to(device).eval()  # Lightning leaves it on the CPU
    curve = torch.stack(classifier.epoch_losses)
    if not curve.isfinite().all():
        raise UserError(f"The loss of '{name}' diverged. Lower its learning_rate.")
    rows.curves[name] = curve.tolist()
