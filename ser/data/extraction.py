"""The features of a table's clips, from the cache or else from the audio, a few waveforms at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.audio.recording import Recording
from ser.augmentation import Distortion
from ser.data.cache import FeatureCache, lock_name
from ser.data.table import name_of, recordings
from ser.errors import BadAudio, UserError
from ser.features.waveform import Waveform
from ser.frames import Frames, Value, concatenate, split
from ser.parts import Feature
from ser.support.progress import track
from ser.support.threads import side_by_side

GPU_BATCH_SECONDS = 120  # with padding; the torch front end holds several copies of 98 channels of it
GPU_THREADS = 2  # one reads while the other computes
CPU_LOT_CLIPS = 8  # at most: their waveforms are held until every feature has had them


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


def cacheable(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """All but waveforms, which stay in their files."""
    return {name: feature for name, feature in features.items() if not isinstance(feature, Waveform)}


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
    caches = {
        name: FeatureCache(cache_root, feature, device, distortion) for name, feature in features.items()
    }
    distinct = table.drop_duplicates("content").sort_values("seconds", ascending=False)
    clips = dict(zip(distinct["content"], recordings(distinct), strict=True))
    found: dict[str, dict[str, Value]] = {name: {} for name in features}
    on_gpu = device.type == "cuda"

    def lacking(name: str, contents: Collection[str]) -> list[str]:
        """Those that are not in the cache either."""
        for content in contents:
            if content not in found[name] and (value := caches[name].get(content)) is not None:
                found[name][content] = value
        return [content for content in contents if content not in found[name]]

    @torch.no_grad()
    def compute(name: str, batch: list[str], waves: list[Tensor]) -> None:
        lengths = torch.tensor([len(wave) for wave in waves], device=device)
        values = features[name](pad_sequence(waves, batch_first=True).to(device), lengths).to("cpu")
        for content, value in zip(batch, split(values), strict=True):
            if not (value.values if isinstance(value, Frames) else value).isfinite().all():
                raise UserError(f"The feature '{name}' is not finite for {name_of(clips[content])}.")
            caches[name].put(content, value)
            found[name][content] = value

    def complete(lot: list[str], wait: bool) -> bool:
        """Compute what these clips lack, under one claim a feature. False if another job has some of it."""
        read = cache(lambda content: read_wave(clips[content], content, distortion))
        for name in features:
            if all(content in found[name] for content in lot):
                continue
            with caches[name].claim(lot[0], wait) as ours:
                if ours and (contents := lacking(name, lot)):
                    # On the CPU nothing is padded, so that not even rounding depends on other clips.
                    for batch in [contents] if on_gpu else [[content] for content in contents]:
                        compute(name, batch, list(map(read, batch)))
        return all(content in values for values in found.values() for content in lot)

    for name, feature in features.items():
        feature.to(device).eval()
        caches[name].tidy()
    missing = {content for name in features for content in lacking(name, clips)}

    def finished() -> Iterator[str]:
        # Lots are made of all clips, so that jobs agree on them however full the cache is.
        pending = [lot for lot in (_gpu_lots if on_gpu else _cpu_lots)(distinct) if missing.intersection(lot)]
        for wait in (False, True):
            lots, pending = pending, []
            outcomes = side_by_side(partial(complete, wait=wait), lots, GPU_THREADS if on_gpu else None)
            for done, lot in zip(outcomes, lots, strict=True):
                if done:
                    yield from missing.intersection(lot)
                else:
                    pending.append(lot)

    for _ in track(finished(), len(missing), "Features"):
        pass
    return {
        name: concatenate([values[content] for content in table["content"]]) for name, values in found.items()
    }


def _cpu_lots(longest_first: pd.DataFrame) -> list[list[str]]:
    """Clips that share a lock, which is slow to take. Neighbouring lots have different ones."""
    lots, counts = defaultdict(list), Counter[str]()
    for content in longest_first["content"]:
        lock = lock_name(content)
        lots[lock, counts[lock] // CPU_LOT_CLIPS].append(content)
        counts[lock] += 1
    return list(lots.values())


def _gpu_lots(longest_first: pd.DataFrame) -> Iterator[list[str]]:
    """Clips of similar length, each lot one batch."""
    contents, seconds = list(longest_first["content"]), list(longest_first["seconds"])
    start = 0
    while start < len(contents):
        size = max(1, int(GPU_BATCH_SECONDS / seconds[start]))
        yield contents[start : start + size]
        start += size
