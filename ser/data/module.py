"""The Lightning DataModule: it owns a table of clips, fills the cache, and serves each fold."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ser.augmentation import Distortion
from ser.data.extraction import cacheable, extract, read_wave
from ser.data.links import linked
from ser.data.protocols import Fold
from ser.data.table import recordings
from ser.features.waveform import StoredWaves
from ser.frames import Value, concatenate
from ser.parts import Feature, TrainingRows
from ser.support.files import cache_folder

Batch = tuple[dict[str, Value], Tensor]  # each branch's feature, and indices into `classes`


class EmotionDataModule(pl.LightningDataModule):
    """`table` comes from `Selection.read`, and `folds` from a protocol. `fold` is the one a Trainer gets.

    Each of `augment` adds a distorted copy of every training clip. `test_distortion` replaces test clips.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        folds: list[Fold],
        features: Mapping[str, Feature],
        augment: Mapping[str, Distortion] | None = None,
        test_distortion: Distortion | None = None,
        device: torch.device | str = "cpu",
        batch_size: int = 256,
        fold: int = 0,
    ) -> None:
        super().__init__()
        self.table, self.folds, self.fold, self.features = table, folds, fold, features
        self.augment, self.test_distortion = dict(augment or {}), test_distortion
        self.device, self.batch_size = torch.device(device), batch_size
        labels, classes = pd.factorize(table["label"], sort=True)
        self.classes: tuple[str, ...] = tuple(classes)
        self.labels = torch.from_numpy(labels).to(self.device)
        self.values: dict[str, Value] = {}  # of the table's clips, and then of each distortion's copies
        self.test_values: dict[str, Value] = {}

    def prepare_data(self) -> None:
        """Fill the cache. Under DDP one process does, and the others then read it in `setup`."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        if self.values:
            return
        self.values = self._extract([None, *self.augment.values()])
        self.test_values = self._extract([self.test_distortion]) if self.test_distortion else self.values

    def training_rows(self, fold: Fold) -> tuple[dict[str, Value], TrainingRows]:
        """All that a fit is handed: the fold's training clips, with their copies."""
        clips, versions = self.table.iloc[fold.train], ("", *self.augment)
        units = linked(clips, also=["speaker"])
        units = units if units.max() > 0 else linked(clips)
        features, labels = self._batch(self.values, self._with_copies(fold.train))
        present, labels = labels.unique(return_inverse=True)
        return features, TrainingRows(
            labels,
            classes=tuple(self.classes[index] for index in present.tolist()),
            speakers=tuple(clips["speaker"]) * len(versions),
            genders=tuple(clips["gender"]) * len(versions),
            origins=tuple(range(len(clips))) * len(versions),
            distortions=tuple(name for name in versions for _ in range(len(clips))),
            units=tuple(units.tolist()) * len(versions),
        )

    def train_dataloader(self, fold: Fold | None = None) -> DataLoader:
        return self._loader(
            self.values, self._with_copies((fold or self.folds[self.fold]).train), shuffle=True
        )

    def test_dataloader(self, fold: Fold | None = None) -> DataLoader:
        return self._loader(self.test_values, (fold or self.folds[self.fold]).test, shuffle=False)

    def _extract(self, distortions: list[Distortion | None]) -> dict[str, Value]:
        """Each feature of the table's clips under each distortion in turn. Waveforms stay on the disk."""
        cached = cacheable(self.features)
        versions = [extract(cached, self.table, cache_folder(), self.device, each) for each in distortions]
        clips = list(zip(recordings(self.table), self.table["content"], strict=True))
        waves = StoredWaves([partial(read_wave, *clip, each) for each in distortions for clip in clips])
        return {
            name: (concatenate([each[name] for each in versions]) if name in cached else waves).to(
                self.device
            )
            for name in self.features
        }

    def _with_copies(self, rows: np.ndarray) -> np.ndarray:
        return (len(self.table) * np.arange(1 + len(self.augment))[:, None] + rows).ravel()

    def _batch(self, values: dict[str, Value], rows: np.ndarray | list[int]) -> Batch:
        index = torch.as_tensor(rows, device=self.device)
        return {name: value[index] for name, value in values.items()}, self.labels[index % len(self.table)]

    def _loader(self, values: dict[str, Value], rows: np.ndarray, shuffle: bool) -> DataLoader:
        generator = torch.Generator().manual_seed(torch.initial_seed())
        collate = partial(self._batch, values)
        return DataLoader(rows.tolist(), self.batch_size, shuffle, collate_fn=collate, generator=generator)
