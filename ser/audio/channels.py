"""A recording's channels: their names, and their mix."""

import re

import numpy as np

from ser.errors import UserError

SIDES = {"left": 0, "l": 0, "right": 1, "r": 1}
CANCELLED = 0.5  # of two channels' power: a sum with less shows that one is wired the other way round


def channel_number(name: int | str) -> int:
    text = str(name).strip().lower()
    if match := re.fullmatch(r"(\d{1,3})([.,]0+)?", text):
        return int(match[1])
    if text in SIDES:
        return SIDES[text]
    raise UserError(f"channel is '{name}', but must be left, right or a number from 0.")


def mix(block: np.ndarray, align: bool = True) -> tuple[np.ndarray, bool]:
    """(frames, channels) -> their mean (frames,), and whether one was inverted so as not to cancel."""
    total, inverted = block[:, 0], False
    for channel in block.T[1:]:  # `mean` is slow along a short axis
        added = total + channel
        if align and added.var() < CANCELLED * (total.var() + channel.var()):
            added, inverted = total - channel, True
        total = added
    return total / np.float32(block.shape[1]), inverted
