"""Blocks of samples, and making those of one file alike."""

from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np
import soxr

# A block: (frames, channels) float32, its sample rate, and the position of its first frame in the file.
Block = tuple[np.ndarray, int, int]
Form = tuple[int, int]  # a sample rate and a number of channels

BLOCK_FRAMES = 1 << 18


def form_of(block: Block) -> Form:
    return block[1], block[0].shape[1]


def uniform(blocks: Iterator[Block], form: Form | None, least: int = BLOCK_FRAMES) -> Iterator[Block]:
    """As consecutive blocks of `least` frames or more, and of one form: by default, that of the first."""
    if (first := next(blocks, None)) is None:
        return
    rate, channels = form or form_of(first)
    position = round(first[2] * rate / first[1])
    held: list[np.ndarray] = []
    frames = 0
    for samples in _converted(chain([first], blocks), rate, channels):
        held.append(samples)
        if (frames := frames + len(samples)) >= least:
            yield np.concatenate(held), rate, position
            held, frames, position = [], 0, position + frames
    if frames:
        yield np.concatenate(held), rate, position


def _converted(blocks: Iterator[Block], rate: int, channels: int) -> Iterator[np.ndarray]:
    for (own_rate, own_channels), run in groupby(blocks, form_of):
        parts: Iterator[np.ndarray] = (samples for samples, _, _ in run)
        if own_channels != channels:  # the mean of the channels stays as it was
            parts = (samples.mean(axis=1, keepdims=True).repeat(channels, axis=1) for samples in parts)
        if own_rate == rate:
            yield from parts
        else:
            resampler = soxr.ResampleStream(own_rate, rate, channels)
            yield from map(resampler.resample_chunk, parts)
            yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)
