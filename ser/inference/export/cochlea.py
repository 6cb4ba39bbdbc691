"""The auditory spectrogram with its filters fixed, for a clip of any length."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ser.features.batches import Lengths, standardise
from ser.features.cochlea import HOP, AuditorySpectrogram
from ser.features.recursion import BLOCK, block_matrices, one_pole, rounded, whole_blocks

FORGOTTEN = 1e-9  # a leap whose weights are all smaller carries nothing that float32 would keep


class FixedFilter(nn.Module):
    """`recursive_filter` on (1 or filters, blocks, BLOCK), in as many steps as its memory needs."""

    def __init__(self, transition: Tensor, drive: Tensor, readout: Tensor) -> None:
        super().__init__()
        to_end, leap, *to_outputs = block_matrices(transition, drive, readout)
        self.to_end, self.from_start, self.within = (
            rounded(each, torch.float32).contiguous() for each in (to_end, *to_outputs)
        )
        self.leaps = []  # over 1, 2, 4… blocks
        while leap.abs().max() > FORGOTTEN:
            self.leaps.append(rounded(leap, torch.float32).contiguous())
            leap = leap @ leap

    def forward(self, blocks: Tensor) -> Tensor:
        ends = blocks @ self.to_end
        for power, leap in enumerate(self.leaps):
            ends = ends + _later(ends, 2**power) @ leap
        return _later(ends, 1) @ self.from_start + blocks @ self.within


def _later(states: Tensor, blocks: int) -> Tensor:
    return functional.pad(states, (0, 0, blocks, 0))[:, :-blocks]


class FixedSpectrogram(nn.Module):
    """One clip (1, samples) -> (1, channels, frames)."""

    @torch.no_grad()
    def __init__(self, spectrogram: AuditorySpectrogram) -> None:
        super().__init__()
        self.hair_cell, self.integration = spectrogram.hair_cell, spectrogram.integration
        self.filterbank = FixedFilter(*spectrogram.filterbank.state_space())
        self.membrane = FixedFilter(*one_pole(self.hair_cell.pole, gain=0.5))
        self.leak = FixedFilter(*one_pole(*self.integration.across_frames()))

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        padded = whole_blocks(standardise(waves), HOP * BLOCK).flatten(1)
        motion = self.filterbank(self.hair_cell.velocity(padded).unflatten(1, (-1, BLOCK)))
        potential = self.membrane(motion.tanh())
        activity = (potential[1:] - potential[:-1]).relu()
        own, added = self.integration.by_frame(activity.reshape(len(activity), -1, HOP))
        frames = own + functional.pad(self.leak(added.unflatten(1, (-1, BLOCK))).flatten(1), (1, 0))[:, :-1]
        return frames.index_select(1, torch.arange((waves.shape[1] + HOP - 1) // HOP))[None]
