"""The feature store: a table's features and targets, served to each fold as indices."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ser.augmentation import Distortion
from ser.data.annotations import shares
from ser.data.extraction import Extractor
from ser.data.filling import fill
from ser.data.links import linked
from ser.data.splits import NOBODY
from ser.data.table import RATING, is_rated, prefixed, target_kind
from ser.data.voices import INNER_GROUPS, estimate_voices, has_no_speakers
from ser.features.speech import detected_speech
from ser.features.waveform import SpeechSpans, Waveform, as_frames
from ser.frames import Frames, Value, concatenate
from ser.parts import Classes, Development, Feature, Inputs, Ratings, TrainingRows, Votes
from ser.parts.targets import Target
from ser.support.files import cache_folder

SPANS = "speech"


class FeatureStore:
    """Making one fills the cache. Small features are then held on `device`, and others are read as needed.

    Each of `augment` adds a distorted copy of every training clip, or of those at `trained`.
    `conditions` are distortions under which
    the clips at `tested` can be served too. Without `soft_labels`, votes are not learned.
    Clips go by their positions in `table`. `meanwhile` is called once it is safe to start threads.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        features: Mapping[str, Feature],
        device: torch.device | str = "cpu",
        augment: Mapping[str, Distortion] | None = None,
        conditions: Mapping[str, Distortion] | None = None,
        tested: np.ndarray | None = None,
        soft_labels: bool = True,
        trained: np.ndarray | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        self.table, self.features, self.device = table, features, torch.device(device)
        self.versions = ("", *(augment or {}))
        self.target = target_of(table, self.device, soft_labels)
        copied = table if trained is None else table.iloc[trained]
        stored, extractors = self._stored(
            [(None, table), *((each, copied) for each in (augment or {}).values())]
        )
        own = table if tested is None else table.iloc[tested]
        self.distorted: dict[str, dict[str, Inputs]] = {}
        for name, each in (conditions or {}).items():
            self.distorted[name], more = self._stored([(each, own)])
            extractors += more
        fill(extractors, meanwhile)
        self.inputs = {
            name: each if each.seconds is not None else each.held_if_small() for name, each in stored.items()
        }

    @property
    def size_in_bytes(self) -> int:
        """Of the cached features."""
        return sum(each.size_in_bytes for each in self.inputs.values() if each.seconds is None)

    def training(
        self, positions: np.ndarray, dev: np.ndarray = NOBODY
    ) -> tuple[dict[str, Inputs], TrainingRows]:
        """All that a fit is handed: these clips, with their copies, and the development clips at `dev`."""
        clips, versions = self.table.iloc[positions], len(self.versions)
        is_unnamed = has_no_speakers(clips) and clips["timbre"].notna().all()
        units = estimate_voices(clips, INNER_GROUPS) if is_unnamed else linked(clips, also=["speaker"])
        units = units if units.max() > 0 else linked(clips)
        rows = torch.from_numpy((len(self.table) * np.arange(versions)[:, None] + positions).ravel())
        target = self.target.select(rows % len(self.table))
        return {name: each[rows] for name, each in self.inputs.items()}, TrainingRows(
            target,
            speakers=tuple(clips["speaker"]) * versions,
            genders=tuple(clips["gender"]) * versions,
            origins=tuple(range(len(clips))) * versions,
            distortions=tuple(name for name in self.versions for _ in range(len(clips))),
            units=tuple(units.tolist()) * versions,
            dev=self._development(dev, target.names),
        )

    def _development(self, positions: np.ndarray, names: tuple[str, ...]) -> Development | None:
        """Without clips whose label is not among `names`."""
        if isinstance(self.target, Classes):
            positions = positions[self.table["label"].iloc[positions].isin(names)]
        if not len(positions):
            return None
        own = self.target.take(torch.from_numpy(positions))
        return Development(
            partial(self.testing, positions), own.among(names) if isinstance(own, Classes) else own
        )

    def testing(self, positions: np.ndarray, condition: str | None = None) -> dict[str, Inputs]:
        inputs = self.distorted[condition] if condition else self.inputs
        return {name: each[torch.tensor(positions)] for name, each in inputs.items()}

    def _stored(
        self, versions: list[tuple[Distortion | None, pd.DataFrame]]
    ) -> tuple[dict[str, Inputs], list[Extractor]]:
        """The features, and the extractors that cache them.

        Rows are the table's clips under each distortion in turn. Only the clips beside it count.
        """
        distortions, wanted = [distortion for distortion, _ in versions], versions[0][1]
        waveforms = {name: each for name, each in self.features.items() if isinstance(each, Waveform)}
        cached = {name: each for name, each in self.features.items() if name not in waveforms}
        extractors = [Extractor(cached, own, cache_folder(), self.device, each) for each, own in versions]
        # A training clip is cut to its speech before it is distorted, so that the cut can be cached.
        is_cut = distortions[0] is None and any(each.detect for each in waveforms.values())
        spans = Extractor({SPANS: SpeechSpans()} if is_cut else {}, wanted, cache_folder(), self.device)
        contents = list(self.table["content"])

        def wave(feature: Waveform, distortion: Distortion | None, content: str, draw: int) -> Tensor:
            samples = spans.wave(content)
            if feature.detect and is_cut:
                kept = cast(Frames, spans.value(SPANS, content)).values.tolist()
                samples = torch.cat([samples[first:end] for first, end in kept])
            samples = distortion.of_clip(samples, content, draw) if distortion else samples
            return detected_speech(samples) if feature.detect and not is_cut else samples

        def read(name: str, draw: int, rows: Tensor) -> Value:
            places = [(row // len(contents), contents[row % len(contents)]) for row in rows.tolist()]
            if name in cached:
                # A row that no fit asks for is read only with all the others, and any value will do.
                sources = (
                    (extractors[at if each in extractors[at].clips else 0], each) for at, each in places
                )
                return concatenate([extractor.value(name, content) for extractor, content in sources])
            return as_frames(
                [wave(waveforms[name], distortions[at], content, draw) for at, content in places]
            )

        rows = torch.arange(len(distortions) * len(contents))
        seconds = torch.tensor(self.table["seconds"].to_numpy()).repeat(len(distortions))
        inputs = {name: Inputs(partial(read, name, 0), rows, self.device) for name in cached} | {
            name: Inputs(partial(read, name, 0), rows, self.device, seconds, redraw=partial(read, name))
            for name in waveforms
        }
        return inputs, [*extractors, spans]


def target_of(table: pd.DataFrame, device: torch.device, soft_labels: bool = True) -> Target:
    if is_rated(table):
        ratings = prefixed(table, RATING)
        return Ratings(torch.tensor(ratings.to_numpy(np.float32), device=device), tuple(ratings))
    codes, classes = pd.factorize(table["label"], sort=True)
    labels = torch.from_numpy(codes).to(device)
    if not soft_labels or target_kind(table) != "votes":
        return Classes(labels, tuple(classes))
    return Votes(
        labels, tuple(classes), torch.tensor(shares(table, classes).to_numpy(np.float32), device=device)
    )
