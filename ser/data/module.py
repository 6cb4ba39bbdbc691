"""The Lightning DataModule: it owns a table of clips, fills the cache, and serves each fold."""

from collections.abc import Callable, Mapping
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
from ser.data.voices import estimate_voices, has_no_speakers
from ser.features.waveform import StoredWaves
from ser.frames import Value, concatenate
from ser.parts import Feature, TrainingRows
from ser.support.files import cache_folder

Batch = tuple[dict[str, Value], Tensor]  # each branch's feature, and indices into `classes`


class EmotionDataModule(pl.LightningDataModule):
    """`table` comes from `Selection.read`, and `folds` from a protocol. `fold` is the one a Trainer gets.

    Each of `augment` adds a distorted copy of every training clip. `conditions` are distortions
    under which the test clips can be served too.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        folds: list[Fold],
        features: Mapping[str, Feature],
        augment: Mapping[str, Distortion] | None = None,
        conditions: Mapping[str, Distortion] | None = None,
        device: torch.device | str = "cpu",
        batch_size: int = 256,
        fold: int = 0,
    ) -> None:
        super().__init__()
        self.table, self.folds, self.fold, self.features = table, folds, fold, features
        self.augment, self.conditions = dict(augment or {}), dict(conditions or {})
        self.device, self.batch_size = torch.device(device), batch_size
        labels, classes = pd.factorize(table["label"], sort=True)
        self.classes: tuple[str, ...] = tuple(classes)
        self.labels = torch.from_numpy(labels).to(self.device)
        self.values: dict[str, Value] = {}  # of the table's clips, and then of each distortion's copies
        self.tested = np.unique(np.concatenate([fold.test for fold in folds]))
        self.distorted: dict[str, dict[str, Value]] = {}  # of the `tested` clips, by condition

    def prepare_data(self) -> None:
        """Fill the cache. Under DDP one process does, and the others then read it in `setup`."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        if self.values:
            return
        self.values = self._extract(self.table, [None, *self.augment.values()])
        tested = self.table.iloc[self.tested]
        self.distorted = {name: self._extract(tested, [each]) for name, each in self.conditions.items()}

    def training_rows(self, fold: Fold) -> tuple[dict[str, Value], TrainingRows]:
        """All that a fit is handed: the fold's training clips, with their copies."""
        clips, versions = self.table.iloc[fold.train], ("", *self.augment)
        units = estimate_voices(clips) if has_no_speakers(clips) else linked(clips, also=["speaker"])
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
        rows = self._with_copies((fold or self.folds[self.fold]).train)
        return self._loader(partial(self._batch, self.values), rows, shuffle=True)

    def test_dataloader(self, fold: Fold | None = None, condition: str | None = None) -> DataLoader:
        collate = (
            partial(self._distorted_batch, condition) if condition else partial(self._batch, self.values)
        )
        return self._loader(collate, (fold or self.folds[self.fold]).test, shuffle=False)

    def _extract(self, table: pd.DataFrame, distortions: list[Distortion | None]) -> dict[str, Value]:
        """Each feature of the table's clips under each distortion in turn. Waveforms stay on the disk."""
        cached = cacheable(self.features)
        versions = [extract(cached, table, cache_folder(), self.device, each) for each in distortions]
        clips = list(zip(recordings(table), table["content"], strict=True))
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

    def _distorted_batch(self, condition: str, rows: list[int]) -> Batch:
        features, _ = self._batch(self.distorted[condition], self.tested.searchsorted(rows))
        return features, self.labels[rows]

    def _loader(self, collate: Callable[[list[int]], Batch], rows: np.ndarray, shuffle: bool) -> DataLoader:
        generator = torch.Generator().manual_seed(torch.initial_seed())
        return DataLoader(rows.tolist(), self.batch_size, shuffle, collate_fn=collate, generator=generator)
