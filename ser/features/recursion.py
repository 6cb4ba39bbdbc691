"""Recursive filters as matrix products, so that torch can batch and differentiate them."""

import torch
from torch import Tensor
from torch.nn.functional import pad

BLOCK = 32  # samples that one matrix product advances; a power of two
NEGLIGIBLE = 1e-18  # smaller weights are dropped, since their products would be slow denormal numbers


def whole_blocks(signals: Tensor, size: int) -> Tensor:
    """(..., samples) -> (..., blocks, size), with zeros to fill the last block."""
    missing = -signals.shape[-1] % size
    is_whole = not torch.compiler.is_exporting() and not missing
    return (signals if is_whole else pad(signals, (0, missing))).unflatten(-1, (-1, size))


def recursive_filter(signals: Tensor, transition: Tensor, drive: Tensor, readout: Tensor) -> Tensor:
    """Run `state = transition @ state + drive * sample` from rest, and give `readout @ state` each step.

    `signals` (rows, samples) pass through every filter: `transition` is (filters, order, order), `drive`
    and `readout` are (filters, order). Returns (filters, rows, samples).
    """
    (rows, samples), (filters, order) = signals.shape, drive.shape
    to_end, leap, from_start, within = block_matrices(transition, drive, readout)
    blocks = whole_blocks(signals, BLOCK).reshape(1, -1, BLOCK).expand(filters, -1, -1)
    ends = blocks.bmm(rounded(to_end, signals.dtype)).view(filters, rows, -1, order)
    starts = _starting_states(ends, leap).flatten(1, 2)
    outputs = starts.bmm(rounded(from_start, signals.dtype)).baddbmm_(blocks, rounded(within, signals.dtype))
    return outputs.view(filters, rows, -1)[..., :samples]


def block_matrices(transition: Tensor, drive: Tensor, readout: Tensor) -> tuple[Tensor, ...]:
    """For each filter, the maps of one block: samples to state, state to state, and each to the outputs."""
    # By doubling: the state k steps after an impulse, and what reads a state k + 1 steps later.
    after_impulse, readers, leap = drive[:, None], readout[:, None] @ transition, transition
    while after_impulse.shape[1] < BLOCK:
        after_impulse = torch.cat([after_impulse, after_impulse @ leap.mT], dim=1)
        readers = torch.cat([readers, readers @ leap], dim=1)
        leap = leap @ leap
    response = (after_impulse * readout[:, None]).sum(dim=2)
    toeplitz = pad(response, (BLOCK - 1, 0)).unfold(1, BLOCK, 1).flip(1)
    return after_impulse.flip(1), leap.mT, readers.mT, toeplitz


def one_pole(pole: float, gain: float = 1.0, device: torch.device | None = None) -> tuple[Tensor, ...]:
    """The transition, drive and readout of a low-pass with `gain` at 0 Hz."""
    one = torch.ones(1, 1, dtype=torch.float64, device=device)
    return pole * one[None], (1 - pole) * one, gain * one


def smooth(signals: Tensor, pole: float, gain: float = 1.0) -> Tensor:
    """A one-pole low-pass along the last axis of (batch, channels, samples), with `gain` at 0 Hz."""
    by_channel = signals.transpose(0, 1)  # the filterbank's order in memory, so flattening copies nothing
    smoothed = recursive_filter(by_channel.flatten(0, 1), *one_pole(pole, gain, signals.device))
    return smoothed.reshape(by_channel.shape).transpose(0, 1)


def _starting_states(ends: Tensor, leap: Tensor) -> Tensor:
    """The state before each block, from `ends` (filters, rows, blocks, order): what each adds to it.

    `state @ leap` carries a state across a block. Pairs of blocks are the same problem at half the size.
    """
    blocks = ends.shape[2]
    if blocks == 1:
        return torch.zeros_like(ends)

    def carried(states: Tensor) -> Tensor:
        return states.flatten(1, 2).bmm(rounded(leap, ends.dtype)).view_as(states)

    first, second = (pad(ends, (0, 0, 0, 1)) if blocks % 2 else ends).unflatten(2, (-1, 2)).unbind(3)
    before_first = _starting_states(carried(first) + second, leap @ leap)
    return torch.stack([before_first, carried(before_first) + first], dim=3).flatten(2, 3)[:, :, :blocks]


def rounded(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    # Subtracted, not masked: a weight that happens to be zero still has a gradient.
    return (matrix - matrix.detach().where(matrix.abs() < NEGLIGIBLE, 0)).to(dtype)
