"""Reading each clip once, for all that is known of it before features: its digest, measures and faults."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ser.audio.fingerprint import fingerprint
from ser.audio.recording import LONGEST_CLIP_SECONDS, Recording, Sound, TooLong
from ser.audio.timbre import timbre
from ser.data.remembered import Remembered
from ser.data.table import name_of, recordings
from ser.errors import BadAudio
from ser.support.progress import track
from ser.support.threads import side_by_side

Listener = Callable[[Recording, Sound], None]  # called from several threads


class Measurement(NamedTuple):
    content: str = ""
    seconds: float = 0.0
    rate: int = 0
    level: float = 0.0  # dB under full scale
    aligned: bool = False
    fingerprint: np.ndarray | None = None
    timbre: np.ndarray | None = None  # only where speakers have to be estimated
    fault: str | None = None

    def packed(self) -> list[Any]:
        return [each.tobytes() if isinstance(each, np.ndarray) else each for each in self]

    @classmethod
    def unpacked(cls, fields: list[Any]) -> "Measurement":
        plain: Any = cls(*fields)
        voice = plain.timbre and np.frombuffer(plain.timbre, np.float32)
        return plain._replace(fingerprint=np.frombuffer(plain.fingerprint, np.uint8), timbre=voice)


def measure(
    table: pd.DataFrame,
    shortest: float,
    longest: float,
    stops: bool,
    listen: Listener | None = None,
    wants_timbre: bool = False,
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
        wave, level = sound.wave(), float(20 * np.log10(sound.samples.std()))
        voice = timbre(wave).astype(np.float32) if wants_timbre else None
        return Measurement(
            sound.content, sound.seconds, sound.rate, level, sound.aligned, fingerprint(wave), voice
        )

    clips, remembered = recordings(table), Remembered(__name__)
    stamps, found = [], []
    for clip in clips:
        stamp, fields = remembered.get(clip)
        known = None if fields is None or listen else Measurement.unpacked(fields)
        stamps.append(stamp)
        found.append(None if known and wants_timbre and known.timbre is None else known)
    unread = [number for number, known in enumerate(found) if known is None]
    measurements = side_by_side(read, (clips[number] for number in unread))
    title = "Labelling" if listen else "Reading"
    for number, measurement in zip(unread, track(measurements, len(unread), title), strict=True):
        found[number] = measurement
        if measurement.fault:
            bad[name_of(clips[number])] = measurement.fault
        elif measurement.rate:
            remembered.put(clips[number], stamps[number], measurement.packed())
    remembered.save()
    columns = pd.DataFrame(found, table.index, list(Measurement._fields)).drop(columns="fault")
    table = table.assign(**columns, copy_of=columns["content"], alias="")
    return table[table["content"] != ""], bad
