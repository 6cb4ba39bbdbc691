"""An audio file as blocks of samples: libsndfile for what it reads plainly, FFmpeg for the rest."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from ser.audio.blocks import BLOCK_FRAMES, Block
from ser.audio.containers import Framing, framing, pcm16_header
from ser.audio.live import LiveStream
from ser.audio.paths import POINTER_BYTES, why_only_a_pointer, why_unreadable
from ser.errors import BadAudio

__all__ = ["BLOCK_FRAMES", "Block", "decode", "decode_stream"]

HEADER_BYTES = 4096


def decode(path: Path, start: float = 0, end: float | None = None) -> Iterator[Block]:
    """The file's blocks, from `start` seconds or a little before, all with the same rate and channels.

    A block may stop soon after `end`, for a reader that goes no further. A truncated file gives what it
    holds, and then the error.
    """
    try:
        with path.open("rb") as file:
            head, found = file.read(POINTER_BYTES), framing(file)
    except (OSError, ValueError) as error:
        raise BadAudio(why_unreadable(path, error)) from None
    if fault := why_only_a_pointer(path, head) if head else "is empty":
        raise BadAudio(fault)
    try:
        yield from _blocks(path, start, end, found)
    except BadAudio:
        if not found.truncated:
            raise
    if found.truncated:
        raise BadAudio("is truncated")


def decode_stream(stream: LiveStream) -> Iterator[Block]:
    """Each block as soon as it has come."""
    if not (head := stream.peek(HEADER_BYTES)):
        raise BadAudio("is empty")
    if (header := pcm16_header(head)) is None:
        from ser.audio.ffmpeg import from_stream

        yield from from_stream(stream)
        return
    # FFmpeg would first wait for 64 KB, which are seconds, to see whether this is S/PDIF.
    (size, channels, rate), position = header, 0
    stream.read(size)
    while samples := stream.read(BLOCK_FRAMES, unit=2 * channels):
        block = np.frombuffer(samples, "<i2").reshape(-1, channels) / np.float32(2**15)
        yield block, rate, position
        position += len(block)


def _blocks(path: Path, start: float, end: float | None, found: Framing) -> Iterator[Block]:
    done, form = 0, None
    if found.plain and (sound := _open_plainly(path)):
        with sound:
            for block, rate, position in _with_libsndfile(sound, start, end):
                yield block, rate, position
                done, form = position + len(block), (rate, sound.channels)
                start = done / rate
            if start * sound.samplerate >= sound.frames or done == sound.frames:
                return
    from ser.audio.ffmpeg import with_ffmpeg

    # Where libsndfile gave up part of the way, FFmpeg goes on.
    for block, rate, position in with_ffmpeg(path, start, found, form):
        if position + len(block) > done:
            yield block[max(0, done - position) :], rate, max(done, position)


def _open_plainly(path: Path) -> soundfile.SoundFile | None:
    if path.suffix.lower() == ".mp3":  # libsndfile would go by the name
        return None
    try:
        sound = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
    except (soundfile.LibsndfileError, TypeError):
        return None
    if not sound.subtype.startswith("MPEG") and 0 < sound.frames < 2**62:  # else its length is not known
        return sound
    sound.close()
    return None


def _with_libsndfile(sound: soundfile.SoundFile, start: float, end: float | None) -> Iterator[Block]:
    """As far as it gets."""
    try:
        first = min(int(start * sound.samplerate), sound.frames)
        wanted = sound.frames if end is None else min(int(end * sound.samplerate) + 2, sound.frames)
        position = sound.seek(first) if first and sound.seekable() else 0
        while position < sound.frames:
            stop = wanted if position < wanted else sound.frames
            block = sound.read(min(BLOCK_FRAMES, stop - position), dtype="float32", always_2d=True)
            if len(block) == 0:
                return
            yield block, sound.samplerate, position
            position += len(block)
    except soundfile.LibsndfileError:
        return
