"""Recursive filters as matrix products, so that torch can batch and differentiate them."""

import torch
from torch import Tensor
from torch.nn.functional import pad

BLOCK = 32  # samples that one matrix product advances; a power of two
NEGLIGIBLE = 1e-18  # smaller weights are dropped, since their products would be slow denormal numbers


def recursive_filter(signals: Tensor, transition: Tensor, drive: Tensor, readout: Tensor) -> Tensor:
    """Run `state = transition @ state + drive * sample` from rest, and give `readout @ state` each step.

    `signals` (rows, samples) pass through every filter: `transition` is (filters, order, order), `drive`
    and `readout` are (filters, order). Returns (filters, rows, samples).
    """
    (rows, samples), (filters, order) = signals.shape, drive.shape

    def weights(matrix: Tensor) -> Tensor:
        return matrix.where(matrix.abs() > NEGLIGIBLE, 0).to(signals.dtype)

    # By doubling: the state k steps after an impulse, and what reads a state k + 1 steps later.
    after_impulse, readers, leap = drive[:, None], readout[:, None] @ transition, transition
    while after_impulse.shape[1] < BLOCK:
        after_impulse = torch.cat([after_impulse, after_impulse @ leap.mT], dim=1)
        readers = torch.cat([readers, readers @ leap], dim=1)
        leap = leap @ leap
    response = weights((after_impulse * readout[:, None]).sum(dim=2))
    toeplitz = pad(response, (BLOCK - 1, 0)).unfold(1, BLOCK, 1).flip(1)

    if samples % BLOCK:
        signals = pad(signals, (0, -samples % BLOCK))
    blocks = signals.reshape(1, -1, BLOCK).expand(filters, -1, -1)
    ends = blocks.bmm(weights(after_impulse.flip(1))).view(filters, rows, -1, order)
    starts = _delay(ends, 1)
    reach = 1
    while reach < starts.shape[2]:
        carried = _delay(starts, reach).flatten(1, 2).bmm(weights(leap.mT))
        starts, leap, reach = starts + carried.view_as(starts), leap @ leap, 2 * reach
    outputs = blocks.bmm(toeplitz).baddbmm_(starts.flatten(1, 2), weights(readers.mT))
    return outputs.view(filters, rows, -1)[..., :samples]


def smooth(signals: Tensor, pole: float) -> Tensor:
    """A one-pole low-pass of unit gain along the last axis of (batch, channels, samples)."""
    one = torch.ones(1, 1, dtype=torch.float64, device=signals.device)
    by_channel = signals.transpose(0, 1)  # the filterbank's order in memory, so flattening copies nothing
    smoothed = recursive_filter(by_channel.flatten(0, 1), pole * one[None], (1 - pole) * one, one)
    return smoothed.reshape(by_channel.shape).transpose(0, 1)


def _delay(states: Tensor, blocks: int) -> Tensor:
    return pad(states, (0, 0, blocks, -blocks))
