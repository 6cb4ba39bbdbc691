"""A recording's channels: their names, and their mix."""

import re

from ser.errors import UserError

SIDES = {"left": 0, "l": 0, "right": 1, "r": 1}


def channel_number(name: int | str) -> int:
    text = str(name).strip().lower()
    if match := re.fullmatch(r"(\d{1,3})([.,]0+)?", text):
        return int(match[1])
    if text in SIDES:
        return SIDES[text]
    raise UserError(f"channel is '{name}', but must be left, right or a number from 0.")
