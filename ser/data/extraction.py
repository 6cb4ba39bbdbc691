"""The features of a table's clips, from the cache or else from the audio, a few waveforms at a time."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.audio import Recording
from ser.augmentation import Distortion
from ser.data.cache import FeatureCache
from ser.data.table import name_of, recordings
from ser.errors import BadAudio, UserError
from ser.frames import Frames, Value, concatenate, split
from ser.parts import Feature
from ser.progress import track
from ser.threads import side_by_side

GPU_BATCH_SECONDS = 120  # with padding; the torch front end holds several copies of 98 channels of it


def read_wave(clip: Recording, content: str, distortion: Distortion | None) -> Tensor:
    """(samples,) at 16 kHz, of a clip that must still have this `content`."""
    try:
        sound = clip.read()
    except BadAudio:
        sound = None
    if sound is None or sound.content != content:
        raise UserError(f"{name_of(clip)} changed during the run. Start it again.")
    wave = torch.from_numpy(sound.wave())
    return distortion.of_clip(wave, content) if distortion else wave


def extract(
    features: Mapping[str, Feature],
    table: pd.DataFrame,
    cache_root: Path,
    device: torch.device,
    distortion: Distortion | None = None,
) -> dict[str, Value]:
    """Each feature of all clips, or of their distorted copies, in the table's order and on the CPU.

    Jobs that run at the same time divide the clips among them.
    """
    caches = {name: FeatureCache(cache_root, feature, distortion) for name, feature in features.items()}
    distinct = table.drop_duplicates("content").sort_values("seconds", ascending=False)
    clips = dict(zip(distinct["content"], recordings(distinct), strict=True))
    found: dict[str, dict[str, Value]] = {name: {} for name in features}

    def lacking(name: str, contents: Collection[str]) -> list[str]:
        """Those that are not in the cache either."""
        for content in contents:
            if content not in found[name] and (value := caches[name].get(content)) is not None:
                found[name][content] = value
        return [content for content in contents if content not in found[name]]

    @torch.no_grad()
    def compute(batch: list[str], wait: bool) -> bool:
        """False if some of it was left to another job."""
        read = cache(lambda content: read_wave(clips[content], content, distortion))
        for name, feature in features.items():
            if all(content in found[name] for content in batch):
                continue
            with caches[name].claim(batch[0], wait) as ours:
                if not ours or not (contents := lacking(name, batch)):
                    continue
                waves = list(map(read, contents))
                lengths = torch.tensor([len(wave) for wave in waves], device=device)
                values = feature(pad_sequence(waves, batch_first=True).to(device), lengths).to("cpu")
                for content, value in zip(contents, split(values), strict=True):
                    if not (value.values if isinstance(value, Frames) else value).isfinite().all():
                        raise UserError(f"The feature '{name}' is not finite for {name_of(clips[content])}.")
                    caches[name].put(content, value)
                    found[name][content] = value
        return all(content in values for values in found.values() for content in batch)

    for name, feature in features.items():
        feature.to(device).eval()
        caches[name].tidy()
    missing = {content for name in features for content in lacking(name, clips)}
    # On the CPU a core takes one clip: nothing is padded, and not even rounding depends on other clips.
    seconds, workers = (GPU_BATCH_SECONDS, 2) if device.type == "cuda" else (0, None)

    def finished() -> Iterator[str]:
        # Batches are made of all clips, so that jobs agree on them however full the cache is.
        pending = [batch for batch in _batches(distinct, seconds) if missing.intersection(batch)]
        for wait in (False, True):
            batches, pending = pending, []
            outcomes = side_by_side(partial(compute, wait=wait), batches, workers)
            for done, batch in zip(outcomes, batches, strict=True):
                if done:
                    yield from missing.intersection(batch)
                else:
                    pending.append(batch)

    for _ in track(finished(), len(missing), "Features"):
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
