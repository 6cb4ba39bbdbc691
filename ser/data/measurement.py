"""Reading each clip once, for all that is known of it before features: its digest, length and faults."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ser.audio.recording import LONGEST_CLIP_SECONDS, Recording, Sound, TooLong
from ser.data.table import name_of, recordings
from ser.errors import BadAudio
from ser.support.progress import track
from ser.support.threads import side_by_side

Listener = Callable[[Recording, Sound], None]  # called from several threads


class Measurement(NamedTuple):
    content: str = ""
    seconds: float = 0.0
    fault: str | None = None


def measure(
    table: pd.DataFrame, shortest: float, longest: float, stops: bool, listen: Listener | None = None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The good rows with their measurements, and what is wrong with the others.

    `listen` is handed the sound of each clip that lasts from `shortest` to `longest` seconds, until a bad one
    is met that `stops` the run.
    """
    bad: dict[str, str] = {}

    def read(clip: Recording) -> Measurement:
        try:
            sound = clip.read()
        except BadAudio as error:
            if isinstance(error, TooLong) and longest <= LONGEST_CLIP_SECONDS:
                return Measurement("not read", np.inf)  # it is left out for its length
            return Measurement(fault=str(error))
        if listen and not (stops and bad) and shortest <= sound.seconds <= longest:
            listen(clip, sound)
        return Measurement(sound.content, sound.seconds)

    clips, found = recordings(table), []
    measurements = track(side_by_side(read, clips), len(clips), "Labelling" if listen else "Reading")
    for clip, measurement in zip(clips, measurements, strict=True):
        found.append(measurement)
        if measurement.fault:
            bad[name_of(clip)] = measurement.fault
    table = table.assign(content=[each.content for each in found], seconds=[each.seconds for each in found])
    return table[table["content"] != ""], bad
