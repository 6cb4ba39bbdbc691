"""Frame sequences of unequal length, packed end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """(clips,) lengths -> (clips, size), true on each clip's own positions."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


@dataclass(frozen=True, eq=False)
class Frames:
    """`values` (all frames, width) and each clip's number of them, `lengths` (clips,): at least one."""

    values: Tensor
    lengths: Tensor

    @classmethod
    def select(cls, padded: Tensor, mask: Tensor) -> "Frames":
        """The frames of `padded` (clips, frames, width) where `mask` (clips, frames) holds."""
        return cls(padded[mask], mask.sum(dim=1))

    @cached_property
    def clips(self) -> Tensor:
        """(all frames,): the clip that each frame belongs to."""
        if len(self) == 1:
            return self.lengths.new_zeros(self.values.shape[0])
        return torch.repeat_interleave(self.lengths)

    @cached_property
    def starts(self) -> Tensor:
        """(clips,): where each clip's frames begin in `values`."""
        return self.lengths.cumsum(0) - self.lengths

    @property
    def device(self) -> torch.device:
        return self.values.device

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Tensor | slice) -> "Frames":
        lengths = self.lengths[rows]
        shift = self.starts[rows] - (lengths.cumsum(0) - lengths)
        shift = torch.repeat_interleave(shift, lengths)
        return Frames(self.values[shift + torch.arange(len(shift), device=self.device)], lengths)

    def to(self, device: torch.device | str) -> "Frames":
        return Frames(self.values.to(device), self.lengths.to(device))

    def padded(self) -> Tensor:
        """(clips, the most frames, width), with zeros."""
        if len(self) == 1:
            return self.values[None]
        return pad_sequence(list(self.values.split(self.lengths.tolist())), batch_first=True)

    def reduce(self, how: str) -> Tensor:
        """(clips, width): each clip's "sum", "mean", "min" or "max" over its frames."""
        if how == "max" and len(self) == 1:
            return self.values.amax(dim=0, keepdim=True)
        return torch.segment_reduce(self.values, how, lengths=self.lengths)


# What flows between parts: one row a clip, or a sequence of frames a clip.
Value = Tensor | Frames


def concatenate(values: Sequence[Value]) -> Value:
    """Join batches along their clips."""
    if len(values) == 1:
        return values[0]
    if isinstance(values[0], Frames):
        batches = cast(Sequence[Frames], values)
        return Frames(torch.cat([b.values for b in batches]), torch.cat([b.lengths for b in batches]))
    return torch.cat(cast(Any, values))


def split(value: Value) -> list[Value]:
    """A batch as batches of one clip."""
    if isinstance(value, Frames):
        pieces = value.values.split(value.lengths.tolist())
        return [Frames(*pair) for pair in zip(pieces, value.lengths.split(1), strict=True)]
    return list(value.split(1))
