"""Lightning's checkpoint of a long training, from which a killed run goes on exactly."""

import io
import pickle
import time
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from ser.parts import Context
from ser.support.progress import say
from ser.support.ranks import Ranks
from ser.support.sealed import read_sealed, write_sealed

OURS = "ser-checkpoint"  # stands for the file in Lightning's calls; only the first rank knows where it is


class Resumption(pl.Callback):
    """A training that ends within `checkpoint_seconds` writes nothing. A damaged file counts as none."""

    def __init__(self, name: str, file: str, context: Context, ranks: Ranks) -> None:
        self.name, self.ranks, self.interval = name, ranks, context.trainer.checkpoint_seconds
        self.path = context.checkpoints and context.checkpoints / f"{file}.ckpt"
        self.last_saved = time.monotonic()
        self.saved = ranks.from_first(self._read())
        self.io = _Files(self)

    def _read(self) -> dict[str, Any] | None:
        if not (content := self.path and read_sealed(self.path)):
            return None
        try:
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # a user's callback has stored an object
            return None

    def on_fit_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.saved:
            say(f"Going on with '{self.name}' after epoch {self.saved['epoch'] + 1} of {trainer.max_epochs}.")

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        # A long training's end is saved too, so that what follows it in the fit need not repeat any.
        is_last = trainer.current_epoch + 1 == trainer.max_epochs
        is_late = time.monotonic() - self.last_saved >= self.interval
        if self.ranks.from_first(self.path is not None and (is_late or (is_last and self.path.exists()))):
            trainer.save_checkpoint(OURS)
            self.last_saved = time.monotonic()


class _Files(TorchCheckpointIO):
    """A user's own checkpoints stay plain ones."""

    def __init__(self, owner: Resumption) -> None:
        super().__init__()
        self.owner = owner

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if path != OURS or self.owner.path is None:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        torch.save(checkpoint, content := io.BytesIO())
        write_sealed(self.owner.path, content.getvalue())

    def load_checkpoint(self, path: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        return self.owner.saved or super().load_checkpoint(path, *arguments, **options)
