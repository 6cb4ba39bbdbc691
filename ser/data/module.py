"""The Lightning DataModule: it owns a table of clips, fills the cache, and serves each fold."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ser.data.extraction import extract
from ser.data.protocols import Fold
from ser.files import cache_folder
from ser.frames import Value
from ser.parts import Feature

Batch = tuple[dict[str, Value], Tensor]  # each branch's feature, and indices into `classes`


class EmotionDataModule(pl.LightningDataModule):
    """`table` comes from `Selection.read`, and `folds` from a protocol. `fold` is the one a Trainer gets."""

    def __init__(
        self,
        table: pd.DataFrame,
        folds: list[Fold],
        features: Mapping[str, Feature],
        device: torch.device | str = "cpu",
        cache: Path | None = None,
        batch_size: int = 256,
        fold: int = 0,
    ) -> None:
        super().__init__()
        self.table, self.folds, self.fold, self.features = table, folds, fold, features
        self.device, self.cache, self.batch_size = torch.device(device), cache or cache_folder(), batch_size
        labels, classes = pd.factorize(table["label"], sort=True)
        self.classes: tuple[str, ...] = tuple(classes)
        self.labels = torch.from_numpy(labels).to(self.device)
        self.values: dict[str, Value] = {}

    def prepare_data(self) -> None:
        """Fill the cache. Under DDP one process does, and the others then read it in `setup`."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        if not self.values:
            values = extract(self.features, self.table, self.cache, self.device)
            self.values = {name: value.to(self.device) for name, value in values.items()}

    def batch(self, rows: np.ndarray | list[int]) -> Batch:
        """The clips at these positions of the table."""
        index = torch.as_tensor(rows, device=self.device)
        return {name: value[index] for name, value in self.values.items()}, self.labels[index]

    def train_dataloader(self, fold: Fold | None = None) -> DataLoader:
        return self._loader((fold or self.folds[self.fold]).train, shuffle=True)

    def test_dataloader(self, fold: Fold | None = None) -> DataLoader:
        return self._loader((fold or self.folds[self.fold]).test, shuffle=False)

    def _loader(self, rows: np.ndarray, shuffle: bool) -> DataLoader:
        generator = torch.Generator().manual_seed(torch.initial_seed())
        return DataLoader(rows.tolist(), self.batch_size, shuffle, collate_fn=self.batch, generator=generator)
