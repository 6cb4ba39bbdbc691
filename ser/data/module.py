"""LightningDataModules for a Trainer of your own: thin layers over the feature store."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, cast

import torch
from torch.utils.data import DataLoader

from ser.augmentation import Distortion
from ser.data import corpora
from ser.data.demo import Demo
from ser.data.emobox import EmoBoxCorpus
from ser.data.folder import Folder
from ser.data.manifest import Manifest
from ser.data.preparation import prepare
from ser.data.protocols import BySpeaker, Protocol
from ser.data.store import FeatureStore
from ser.data.subset import Subset
from ser.data.table import Source
from ser.errors import UserError
from ser.features.waveform import Waveform
from ser.parts import Feature
from ser.parts.targets import loss_weights
from ser.support.ranks import Ranks
from ser.training.loaders import Examples, FitDataModule, Shuffled


class EmotionDataModule(FitDataModule):
    """One `fold` of a source, by default by speaker and as waveforms.

    A batch is each feature by name, the labels (batch,) as indices into `classes`, and weights (batch,) that
    balance the classes. With the `subset`'s ratings or votes, those or their shares stand in for the labels,
    as (batch, classes). Each of `augment` adds a distorted copy of every training clip.
    """

    def __init__(
        self,
        source: Source,
        features: Mapping[str, Feature] | None = None,
        protocol: Protocol | None = None,
        fold: int = 0,
        subset: Subset | None = None,
        augment: Mapping[str, Distortion] | None = None,
        batch_size: int = 32,
        workers: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(None, None, workers)
        self.source, self.features, self.augment = source, features or {"waves": Waveform()}, augment
        self.protocol, self.subset = protocol or BySpeaker(), subset or Subset()
        self.fold, self.batch_size, self.seed = fold, batch_size, seed

    def prepare_data(self) -> None:
        """Download, and fill the cache. Under DDP one process does, and the others read it in `setup`."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        if self.examples is not None:
            return
        clips, split = prepare(self.source, self.subset, self.protocol, show=lambda _: None)
        if not 0 <= self.fold < len(split.folds):
            raise UserError(f"fold must be from 0 to {len(split.folds) - 1}, not {self.fold}.")
        self.table, (_, train, test, dev) = clips.table, split.folds[self.fold]
        store = FeatureStore(
            self.table, self.features, augment=self.augment, soft_labels=self.subset.soft_labels
        )
        self.classes, expected = store.target.names, store.target.expected
        (inputs, rows), versions = store.training(train), len(store.versions)
        self.examples = Examples(inputs, torch.cat([expected[train]] * versions), loss_weights(rows.target))
        self.tested, self.dev = (
            Examples(store.testing(own), expected[own], torch.ones(len(own))) if len(own) else None
            for own in (test, dev)
        )
        seconds = torch.tensor(self.table["seconds"].to_numpy()[train]).repeat(versions)
        self.order = Shuffled(len(seconds), self.batch_size, self.seed, seconds=seconds)

    def train_dataloader(self) -> DataLoader:
        """Under DDP the ranks divide each batch, which needs `Trainer(use_distributed_sampler=False)`."""
        if self.trainer and self.trainer.world_size > 1:
            ranks = Ranks(self.trainer.world_size, own=self.trainer.global_rank)
            self.examples, self.order = (
                replace(self.examples, ranks=ranks),
                replace(self.order, ranks=ranks.count),
            )
        return super().train_dataloader()

    def test_dataloader(self) -> DataLoader:
        return self.in_order(cast(Examples, self.tested))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        features, labels, weights = batch
        return (
            {name: each.to(device) for name, each in features.items()},
            labels.to(device),
            weights.to(device),
        )


class _OfSource(EmotionDataModule):
    """Takes its source's settings, such as `root`, beside those of `EmotionDataModule`."""

    kind: ClassVar[type[Source]]

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        names = inspect.signature(EmotionDataModule.__init__).parameters
        own = {name: settings.pop(name) for name in names if name in settings}
        texts = (os.fspath(each) if isinstance(each, os.PathLike) else each for each in arguments)
        named = {
            name: os.fspath(each) if isinstance(each, os.PathLike) else each
            for name, each in settings.items()
        }
        super().__init__(self.kind(*texts, **named), **own)


class BerlinDataModule(_OfSource):
    kind = corpora.Berlin


class ShEMODataModule(_OfSource):
    kind = corpora.ShEMO


class RAVDESSDataModule(_OfSource):
    kind = corpora.RAVDESS


class SAVEEDataModule(_OfSource):
    kind = corpora.SAVEE


class EMOVODataModule(_OfSource):
    kind = corpora.EMOVO


class UrduDataModule(_OfSource):
    kind = corpora.URDU


class CREMADDataModule(_OfSource):
    kind = corpora.CREMAD


class EmoBoxDataModule(_OfSource):
    kind = EmoBoxCorpus


class FolderDataModule(_OfSource):
    kind = Folder


class ManifestDataModule(_OfSource):
    kind = Manifest


class DemoDataModule(_OfSource):
    kind = Demo
