"""Filling the cache with the features of a table's clips, a few waveforms at a time."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.audio.recording import Recording
from ser.augmentation import Distortion
from ser.data.cache import FeatureCache, lock_name
from ser.data.remembered import forget
from ser.data.table import name_of, recordings
from ser.errors import BadAudio, UserError
from ser.frames import Frames, Value, split
from ser.parts import Feature
from ser.support.progress import track
from ser.support.threads import side_by_side

GPU_BATCH_SECONDS = 240  # with padding
GPU_BATCHES_AT_ONCE = 4  # so that it is busy while others are prepared or fetched
CLIPS_A_CLAIM = 8  # at most, on a CPU: their waveforms are held until every feature has had them
CPU = torch.device("cpu")


def read_wave(clip: Recording, content: str, distortion: Distortion | None = None) -> Tensor:
    """(samples,) at 16 kHz, of a clip that must still have this `content`."""
    try:
        sound = clip.read()
    except BadAudio:
        sound = None
    if sound is None or sound.content != content:
        forget()
        raise UserError(f"{name_of(clip)} changed during the run. Start it again.")
    wave = torch.from_numpy(sound.wave())
    return distortion.of_clip(wave, content) if distortion else wave


class Extractor:
    """The features of a table's clips, or of their distorted copies. Clips go by their `content`."""

    def __init__(
        self,
        features: Mapping[str, Feature],
        table: pd.DataFrame,
        cache_root: Path,
        device: torch.device,
        distortion: Distortion | None = None,
    ) -> None:
        self.device, self.distortion = device, distortion
        # Those of the CPU come first, and so run while other threads' batches are on the GPU.
        self.features = dict(sorted(features.items(), key=lambda pair: not pair[1].stays_on_cpu))
        self.devices = {name: CPU if each.stays_on_cpu else device for name, each in features.items()}
        self.caches = {
            name: FeatureCache(cache_root, each.to(self.devices[name]).eval(), self.devices[name], distortion)
            for name, each in features.items()
        }
        self.distinct = table.drop_duplicates("content").sort_values("seconds", ascending=False)
        self.clips = dict(zip(self.distinct["content"], recordings(self.distinct), strict=True))
        self.on_gpu = threading.Semaphore(GPU_BATCHES_AT_ONCE)

    def wave(self, content: str) -> Tensor:
        return read_wave(self.clips[content], content, self.distortion)

    def value(self, name: str, content: str) -> Value:
        """A batch of one clip, on the CPU. An entry that is damaged or gone is computed again."""
        value = self.caches[name].get(content)
        return self._compute(name, [content], [self.wave(content)])[0] if value is None else value

    def fill(self) -> None:
        """Compute what the cache lacks. Jobs that run at the same time divide the clips among them."""
        for each in self.caches.values():
            each.tidy()
        missing = {content for name in self.features for content in self._lacking(name, list(self.clips))}

        def finished() -> Iterator[str]:
            # Batches are made of all clips, so that jobs agree on them however full the cache is.
            every = (_by_lock if self.device.type == "cpu" else _by_length)(self.distinct)
            pending = [batch for batch in every if missing.intersection(batch)]
            for wait in (False, True):
                batches, pending = pending, []
                for done, batch in zip(
                    side_by_side(partial(self._complete, wait=wait), batches), batches, strict=True
                ):
                    if done:
                        yield from missing.intersection(batch)
                    else:
                        pending.append(batch)

        for _ in track(finished(), len(missing), "Features"):
            pass

    def _lacking(self, name: str, contents: Sequence[str]) -> list[str]:
        return [content for content in contents if not self.caches[name].has(content)]

    def _complete(self, batch: list[str], wait: bool) -> bool:
        """Compute what these clips lack, under one claim a feature. False if another job has some of it."""
        read, is_done = cache(self.wave), True
        for name in self.features:
            if not self._lacking(name, batch):
                continue
            with self.caches[name].claim(batch[0], wait) as ours:
                is_done &= ours
                if ours and (contents := self._lacking(name, batch)):
                    # On the CPU nothing is padded, so that not even rounding depends on other clips.
                    for part in [[each] for each in contents] if self.devices[name] == CPU else [contents]:
                        self._compute(name, part, list(map(read, part)))
        return is_done

    def _compute(self, name: str, contents: list[str], waves: list[Tensor]) -> list[Value]:
        values = self._halving(name, waves)
        for content, value in zip(contents, values, strict=True):
            if not (value.values if isinstance(value, Frames) else value).isfinite().all():
                raise UserError(f"The feature '{name}' is not finite for {name_of(self.clips[content])}.")
            self.caches[name].put(content, value)
        return values

    @torch.no_grad()
    def _halving(self, name: str, waves: list[Tensor]) -> list[Value]:
        """Each clip's value, in as large batches as the memory allows."""
        device, padded = self.devices[name], pad_sequence(waves, batch_first=True)
        with suppress(torch.OutOfMemoryError), nullcontext() if device == CPU else self.on_gpu:
            lengths = torch.tensor([len(wave) for wave in waves], device=device)
            return split(self.features[name](padded.to(device), lengths).to(CPU))
        if len(waves) == 1:
            raise UserError(f"The GPU has too little free memory for the feature '{name}'. Set trainer=cpu")
        return [
            *self._halving(name, waves[: len(waves) // 2]),
            *self._halving(name, waves[len(waves) // 2 :]),
        ]


def _by_lock(longest_first: pd.DataFrame) -> list[list[str]]:
    """Clips that share a lock, which is slow to take. Neighbouring batches have different ones."""
    batches, counts = defaultdict(list), Counter[str]()
    for content in longest_first["content"]:
        lock = lock_name(content)
        batches[lock, counts[lock] // CLIPS_A_CLAIM].append(content)
        counts[lock] += 1
    return list(batches.values())


def _by_length(longest_first: pd.DataFrame) -> Iterator[list[str]]:
    contents, seconds = list(longest_first["content"]), list(longest_first["seconds"])
    start = 0
    while start < len(contents):
        size = max(1, int(GPU_BATCH_SECONDS / seconds[start]))
        yield contents[start : start + size]
        start += size
