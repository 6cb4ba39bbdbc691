"""The features of a table's clips, from the cache or else from the audio, a few waveforms at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.augmentation import Distortion
from ser.data.cache import FeatureCache
from ser.data.table import name_of, recordings
from ser.errors import BadAudio, UserError
from ser.frames import Frames, Value, concatenate, split
from ser.parts import Feature
from ser.progress import track
from ser.threads import side_by_side

GPU_BATCH_SECONDS = 120  # with padding; the torch front end holds several copies of 98 channels of it


def extract(
    features: Mapping[str, Feature],
    table: pd.DataFrame,
    cache_root: Path,
    device: torch.device,
    distortion: Distortion | None = None,
) -> dict[str, Value]:
    """Each feature of all clips, or of their distorted copies, in the table's order and on the CPU."""
    caches = {name: FeatureCache(cache_root, feature, distortion) for name, feature in features.items()}
    distinct = table.drop_duplicates("content").sort_values("seconds", ascending=False)
    clips = dict(zip(distinct["content"], recordings(distinct), strict=True))
    found = {
        name: {content: value for content in clips if (value := cache.get(content)) is not None}
        for name, cache in caches.items()
    }
    missing = distinct[[any(content not in values for values in found.values()) for content in clips]]

    def read(content: str) -> Tensor:
        try:
            sound = clips[content].read()
        except BadAudio:
            sound = None
        if sound is None or sound.content != content:
            raise UserError(f"{name_of(clips[content])} changed during the run. Start it again.")
        wave = torch.from_numpy(sound.wave())
        return distortion.of_clip(wave, content) if distortion else wave

    @torch.no_grad()
    def compute(batch: list[str]) -> list[str]:
        waves = [read(content) for content in batch]
        padded = pad_sequence(waves, batch_first=True).to(device)
        lengths = torch.tensor([len(wave) for wave in waves], device=device)
        for name, feature in features.items():
            if all(content in found[name] for content in batch):
                continue
            for content, value in zip(batch, split(feature(padded, lengths).to("cpu")), strict=True):
                if not (value.values if isinstance(value, Frames) else value).isfinite().all():
                    raise UserError(f"The feature '{name}' is not finite for {name_of(clips[content])}.")
                caches[name].put(content, value)
                found[name][content] = value
        return batch

    for feature in features.values():
        feature.to(device).eval()
    # On the CPU a core takes one clip: nothing is padded, and not even rounding depends on other clips.
    seconds, workers = (GPU_BATCH_SECONDS, 2) if device.type == "cuda" else (0, None)
    done = side_by_side(compute, _batches(missing, seconds), workers)
    for _ in track((content for batch in done for content in batch), len(missing), "Features"):
        pass
    return {
        name: concatenate([values[content] for content in table["content"]]) for name, values in found.items()
    }


def _batches(longest_first: pd.DataFrame, padded_seconds: float) -> Iterator[list[str]]:
    contents, seconds = list(longest_first["content"]), list(longest_first["seconds"])
    start = 0
    while start < len(contents):
        size = max(1, int(padded_seconds / seconds[start]))
        yield contents[start : start + size]
        start += size
