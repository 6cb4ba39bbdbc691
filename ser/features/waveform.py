"""The waveform itself as a feature, for stages that train their own front end."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from ser.features.batches import Lengths, checked_lengths
from ser.frames import Frames, length_mask
from ser.parts import Feature


class Waveform(Feature, kind="waveform"):
    """(clips, samples) -> frames of one sample each, (all samples, 1). It is never cached."""

    gives = "waves"

    def __init__(self) -> None:
        super().__init__()

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        own = torch.tensor(checked_lengths(waves, lengths), device=waves.device)
        return Frames.select(waves[..., None], length_mask(own, waves.shape[1]))


class StoredWaves(Frames):
    """What `Waveform` gives, left on the disk. Indexing reads nothing; `values` and `lengths` read it all."""

    def __init__(self, readers: Sequence[Callable[[], Tensor]], device: torch.device | str = "cpu") -> None:
        self.readers, self._device = readers, torch.device(device)

    @cached_property
    def _read(self) -> Frames:
        waves = [read() for read in self.readers]
        return Frames(torch.cat(waves)[:, None], torch.tensor([len(w) for w in waves])).to(self.device)

    @property
    def values(self) -> Tensor:
        return self._read.values

    @property
    def lengths(self) -> Tensor:
        return self._read.lengths

    @property
    def device(self) -> torch.device:
        return self._device

    def __len__(self) -> int:
        return len(self.readers)

    def __repr__(self) -> str:
        return f"StoredWaves({len(self)} clips)"

    def __getitem__(self, rows: Tensor | slice) -> "StoredWaves":
        chosen = torch.arange(len(self), device=self.device)[rows].tolist()
        return StoredWaves([self.readers[row] for row in chosen], self.device)

    def to(self, device: torch.device | str) -> "StoredWaves":
        return StoredWaves(self.readers, device)
