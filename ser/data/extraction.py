"""Computing the features of clips into the cache, a few waveforms at a time."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.audio.recording import Recording
from ser.augmentation import Distortion
from ser.data.cache import FeatureCache
from ser.data.remembered import forget
from ser.data.table import name_of, recordings
from ser.errors import BadAudio, UserError
from ser.frames import Frames, Value, split
from ser.parts import Feature

GPU_BATCHES_AT_ONCE = 4  # so that it is busy while others are prepared or fetched
CPU = torch.device("cpu")


def read_wave(clip: Recording, content: str) -> Tensor:
    """(samples,) at 16 kHz, of a clip that must still have this `content`."""
    try:
        sound = clip.read()
    except BadAudio:
        sound = None
    if sound is None or sound.content != content:
        forget()
        raise UserError(f"{name_of(clip)} changed during the run. Start it again.")
    return torch.from_numpy(sound.wave())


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
        self.distinct = table.drop_duplicates("content")
        self.clips = dict(zip(self.distinct["content"], recordings(self.distinct), strict=True))
        self.on_gpu = threading.Semaphore(GPU_BATCHES_AT_ONCE)

    def wave(self, content: str) -> Tensor:
        return self._distorted(read_wave(self.clips[content], content), content)

    def _distorted(self, wave: Tensor, content: str) -> Tensor:
        """A user's distortion may work in place, and others want the same `wave`."""
        return self.distortion.of_clip(wave.clone(), content) if self.distortion else wave

    def value(self, name: str, content: str) -> Value:
        """A batch of one clip, on the CPU. An entry that is damaged or gone is computed again."""
        value = self.caches[name].get(content)
        return self._compute(name, [content], [self.wave(content)])[0] if value is None else value

    def missing(self) -> set[str]:
        """The clips that lack a feature."""
        return {content for name in self.features for content in self._lacking(name, list(self.clips))}

    def _lacking(self, name: str, contents: Sequence[str]) -> list[str]:
        return [each for each in contents if each in self.clips and not self.caches[name].has(each)]

    def complete(self, batch: list[str], clean: Callable[[str], Tensor], wait: bool) -> bool:
        """Compute what these clips lack, under one claim a feature. False if another job has some of it."""
        read, is_done = cache(lambda content: self._distorted(clean(content), content)), True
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
