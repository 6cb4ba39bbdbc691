"""An audio file as blocks of samples: libsndfile for its own formats, FFmpeg for the others."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from ser.errors import BadAudio

# A block: (frames, channels) float32, its sample rate, and the position of its first frame in the file.
Block = tuple[np.ndarray, int, int]

BLOCK_FRAMES = 1 << 18
# Playlists and other formats that point to further files or addresses are left out.
FFMPEG_FORMATS = "mov,matroska,mp3,aac,ogg,wav,flac,amr,asf,caf"
# A recorder that streams cannot go back to its header, and leaves about 2 or 4 GiB there.
UNKNOWN_WAV_SIZE = 0x7FFF0000
HEADER_SLACK_BYTES = 128  # some programs count the header into the data's size
DURATION_SLACK_SECONDS = 0.15  # a lossy codec's delay and padding

TRUNCATED = "is truncated"


def decode(path: Path, start: float = 0) -> Iterator[Block]:
    """The file's blocks, from `start` seconds or a little before."""
    if not path.is_file():
        raise BadAudio("is a folder without audio files" if path.is_dir() else "does not exist")
    if path.stat().st_size == 0:
        raise BadAudio("is empty")
    # libsndfile only estimates an MP3's length, and stops there.
    if path.suffix.lower() != ".mp3":
        try:
            file = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
        except (soundfile.LibsndfileError, TypeError):
            pass
        else:
            with file:
                if file.format != "MP3" and file.frames < 2**62:  # that many means "not known"
                    yield from _with_libsndfile(file, start)
                    return
    yield from _with_ffmpeg(path, start)


def _with_libsndfile(file: soundfile.SoundFile, start: float) -> Iterator[Block]:
    # It reads a cut file without complaint, and says so only in its log.
    sizes = re.search(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", file.extra_info)
    if sizes and int(sizes[2]) + HEADER_SLACK_BYTES < int(sizes[1]) < UNKNOWN_WAV_SIZE:
        raise BadAudio(TRUNCATED)
    if re.search("Junk after the last page|File ended unexpectedly", file.extra_info):
        raise BadAudio(TRUNCATED)
    try:
        position = (
            file.seek(min(int(start * file.samplerate), file.frames)) if start and file.seekable() else 0
        )
        while position < file.frames:
            block = file.read(min(BLOCK_FRAMES, file.frames - position), dtype="float32", always_2d=True)
            if len(block) == 0:
                raise BadAudio(TRUNCATED)
            yield block, file.samplerate, position
            position += len(block)
    except soundfile.LibsndfileError:
        raise BadAudio("is truncated or damaged") from None


def _with_ffmpeg(path: Path, start: float) -> Iterator[Block]:
    import av

    try:
        with av.open(f"file:{path}", options={"format_whitelist": FFMPEG_FORMATS}) as container:
            if not container.streams.audio:
                raise BadAudio("holds no audio")
            stream = container.streams.audio[0]
            assert stream.time_base is not None
            origin = float((stream.start_time or 0) * stream.time_base)
            declared = float((stream.duration or 0) * stream.time_base)
            if not declared and len(container.streams) == 1:
                declared = (container.duration or 0) / av.time_base
            if container.format.name == "aac" or (container.format.name == "mp3" and not origin):
                declared = 0  # without a header, the duration is a guess from the bit rate
            position: int | None = 0
            if start > 2:
                container.seek(int((start - 1) / stream.time_base), stream=stream)  # a decoder needs a run-up
                position = None
            fifo, to_float = av.AudioFifo(), av.AudioResampler(format="flt")
            end = 0.0
            for frame in container.decode(stream):
                time = frame.time or 0
                if position is None:
                    position = round((time - origin) * frame.sample_rate)
                end = time + frame.samples / frame.sample_rate
                frame.pts = None
                for converted in to_float.resample(frame):
                    fifo.write(converted)
                if full := fifo.read(BLOCK_FRAMES):
                    yield full.to_ndarray().reshape(full.samples, -1), full.sample_rate, position
                    position += full.samples
            if end < declared - DURATION_SLACK_SECONDS:
                raise BadAudio(TRUNCATED)
            if rest := fifo.read():
                yield rest.to_ndarray().reshape(rest.samples, -1), rest.sample_rate, position or 0
    except PermissionError:
        raise BadAudio("cannot be read: permission denied") from None
    except BadAudio:
        raise
    except (av.FFmpegError, ValueError):
        raise BadAudio("cannot be decoded as audio") from None
