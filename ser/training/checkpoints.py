"""The state of a long training between epochs, from which a killed run goes on exactly."""

import io
import time
from typing import Any

import torch

from ser.parts import TrainingRows
from ser.support.ranks import Ranks
from ser.support.sealed import read_sealed, write_sealed


class Checkpoint:
    """One training's file. One that ends within `rows.checkpoint_seconds` never writes it."""

    def __init__(self, name: str, rows: TrainingRows, ranks: Ranks) -> None:
        # A fit may train several networks of one name, but always in the same order.
        # A generator's state suits one kind of device only.
        file = f"{next(rows.trainings)}_{name}_{rows.labels.device.type}.pt"
        self.path = rows.checkpoints and rows.checkpoints / file
        self.interval, self.ranks = rows.checkpoint_seconds, ranks
        self.last_saved = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        """None if there is none, or if it is damaged."""
        content = self.path and read_sealed(self.path)
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True) if content else None
        return self.ranks.from_first(state)

    def is_due(self, finished: bool) -> bool:
        """A long training's end is saved too, so that what follows it in the fit need not repeat any."""
        if self.path is None:
            return False
        return time.monotonic() - self.last_saved >= self.interval or (finished and self.path.exists())

    def save(self, state: dict[str, Any]) -> None:
        assert self.path is not None
        torch.save(state, content := io.BytesIO())
        write_sealed(self.path, content.getvalue())
        self.last_saved = time.monotonic()
