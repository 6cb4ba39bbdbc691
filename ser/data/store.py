"""The feature store: a table's features and targets, served to each fold as indices."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ser.augmentation import Distortion
from ser.data.extraction import Extractor
from ser.data.links import linked
from ser.data.voices import INNER_GROUPS, estimate_voices, has_no_speakers
from ser.features.waveform import Waveform
from ser.frames import Frames, Value, concatenate
from ser.parts import Classes, Feature, Inputs, TrainingRows
from ser.support.files import cache_folder


class FeatureStore:
    """Making one fills the cache. Small features are then held on `device`, and others are read as needed.

    Each of `augment` adds a distorted copy of every training clip. `conditions` are distortions under which
    the clips at `tested` can be served too. Clips go by their positions in `table`.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        features: Mapping[str, Feature],
        device: torch.device | str = "cpu",
        augment: Mapping[str, Distortion] | None = None,
        conditions: Mapping[str, Distortion] | None = None,
        tested: np.ndarray | None = None,
    ) -> None:
        self.table, self.features, self.device = table, features, torch.device(device)
        self.versions = ("", *(augment or {}))
        labels, classes = pd.factorize(table["label"], sort=True)
        self.target = Classes(torch.from_numpy(labels).to(self.device), tuple(classes))
        stored = self._stored([None, *(augment or {}).values()], table)
        self.inputs = {
            name: each if each.seconds is not None else each.held_if_small() for name, each in stored.items()
        }
        own = table if tested is None else table.iloc[tested]
        self.distorted = {name: self._stored([each], own) for name, each in (conditions or {}).items()}

    @property
    def size_in_bytes(self) -> int:
        """Of the cached features."""
        return sum(each.size_in_bytes for each in self.inputs.values() if each.seconds is None)

    def training(self, positions: np.ndarray) -> tuple[dict[str, Inputs], TrainingRows]:
        """All that a fit is handed: these clips, with their copies."""
        clips, versions = self.table.iloc[positions], len(self.versions)
        is_unnamed = has_no_speakers(clips) and clips["timbre"].notna().all()
        units = estimate_voices(clips, INNER_GROUPS) if is_unnamed else linked(clips, also=["speaker"])
        units = units if units.max() > 0 else linked(clips)
        rows = torch.from_numpy((len(self.table) * np.arange(versions)[:, None] + positions).ravel())
        return {name: each[rows] for name, each in self.inputs.items()}, TrainingRows(
            self.target.select(rows % len(self.table)),
            speakers=tuple(clips["speaker"]) * versions,
            genders=tuple(clips["gender"]) * versions,
            origins=tuple(range(len(clips))) * versions,
            distortions=tuple(name for name in self.versions for _ in range(len(clips))),
            units=tuple(units.tolist()) * versions,
        )

    def testing(self, positions: np.ndarray, condition: str | None = None) -> dict[str, Inputs]:
        inputs = self.distorted[condition] if condition else self.inputs
        return {name: each[torch.tensor(positions)] for name, each in inputs.items()}

    def _stored(self, distortions: list[Distortion | None], wanted: pd.DataFrame) -> dict[str, Inputs]:
        """Rows are the table's clips under each distortion in turn. Only the `wanted` clips can be read."""
        cached = {name: each for name, each in self.features.items() if not isinstance(each, Waveform)}
        extractors = [Extractor(cached, wanted, cache_folder(), self.device, each) for each in distortions]
        for extractor in extractors:
            extractor.fill()
        contents = list(self.table["content"])

        def read(name: str, rows: Tensor) -> Value:
            places = (divmod(row, len(contents)) for row in rows.tolist())
            if name in cached:
                return concatenate(
                    [extractors[version].value(name, contents[clip]) for version, clip in places]
                )
            waves = [extractors[version].wave(contents[clip]) for version, clip in places]
            return Frames(torch.cat(waves)[:, None], torch.tensor([len(wave) for wave in waves]))

        rows = torch.arange(len(distortions) * len(contents))
        seconds = torch.tensor(self.table["seconds"].to_numpy()).repeat(len(distortions))
        return {
            name: Inputs(partial(read, name), rows, self.device, None if name in cached else seconds)
            for name in self.features
        }
