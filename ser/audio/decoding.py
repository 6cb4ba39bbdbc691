"""An audio file as blocks of samples: libsndfile for its own formats, FFmpeg for the others."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile

from ser.errors import BadAudio

if TYPE_CHECKING:
    import av

# A block: (frames, channels) float32, its sample rate, and the position of its first frame in the file.
Block = tuple[np.ndarray, int, int]

BLOCK_FRAMES = 1 << 18
# Playlists and other formats that point to further files or addresses are left out.
FFMPEG_FORMATS = "mov,matroska,mp3,aac,ogg,wav,flac,amr,asf,caf,gsm"
# A recorder that streams cannot go back to its header, and leaves about 2 or 4 GiB there.
UNKNOWN_WAV_SIZE = 0x7FFF0000
HEADER_SLACK_BYTES = 128  # some programs count the header into the data's size
DURATION_SLACK_SECONDS = 0.15  # a lossy codec's delay and padding
LEAST_GAP_SECONDS = 0.05  # between timestamps, where packets were lost or not sent
LONGEST_GAP_SECONDS = 3600
MOST_BAD_PACKETS = 3  # padding, or a tag between joined files

TRUNCATED = "is truncated"


def decode(path: Path, start: float = 0) -> Iterator[Block]:
    """The file's blocks, from `start` seconds or a little before."""
    try:
        with path.open("rb") as file:
            head = file.read(12)
    except FileNotFoundError:
        raise BadAudio("does not exist") from None
    except (OSError, ValueError) as error:
        why = "is a folder without audio files" if os.path.isdir(path) else f"cannot be read ({error})"  # noqa: PTH112
        raise BadAudio(why) from None
    if not head:
        raise BadAudio("is empty")
    stale = head.startswith(b"RIFF") and _runs_past(path, 8 + int.from_bytes(head[4:8], "little"))
    # libsndfile only estimates the length of MPEG audio, and stops there.
    if not stale and path.suffix.lower() != ".mp3":
        try:
            sound = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
        except (soundfile.LibsndfileError, TypeError):
            pass
        else:
            with sound:
                _refuse_if_cut(sound, path)
                if not sound.subtype.startswith("MPEG") and 0 < sound.frames < 2**62:  # else not known
                    yield from _with_libsndfile(sound, start)
                    return
    yield from _with_ffmpeg(path, start, stale)


def _runs_past(path: Path, declared_end: int) -> bool:
    """Whether a WAV holds audio past the size in its header, as when a recorder stopped updating it."""
    with path.open("rb") as file:
        file.seek(declared_end)
        rest = file.read(1 << 20)
    is_tag = re.match(rb"\0?(ID3|id3 |TAG|APETAGEX|LIST)", rest)
    return len(rest) > 8 * HEADER_SLACK_BYTES and not is_tag and bool(rest.strip(b"\0"))


def _refuse_if_cut(sound: soundfile.SoundFile, path: Path) -> None:
    """libsndfile reads a cut file without complaint, and says so only in its log."""
    log, shortfall = sound.extra_info, r" *: (\d+) \(should be (\d+)\)"
    # The whole file's size is second best, as it may lack only a tag. Long tags push the data out of the log.
    sized_whole = sound.format in ("RF64", "W64") or (
        sound.format in ("WAV", "WAVEX") and "\ndata :" not in log
    )
    sizes = re.search(
        ("(?:RIFF|riff|Riff size)" if sized_whole else "(?:data|SSND|Data Size)") + shortfall, log
    )
    if sizes and int(sizes[2]) + HEADER_SLACK_BYTES < int(sizes[1]) < UNKNOWN_WAV_SIZE:
        raise BadAudio(TRUNCATED)
    has_junk = re.search("Junk after the last page|File ended unexpectedly", log)
    if has_junk and not path.read_bytes()[-128:].startswith(b"TAG"):
        raise BadAudio(TRUNCATED)


def _with_libsndfile(sound: soundfile.SoundFile, start: float) -> Iterator[Block]:
    try:
        first = min(int(start * sound.samplerate), sound.frames)
        position = sound.seek(first) if first and sound.seekable() else 0
        while position < sound.frames:
            block = sound.read(min(BLOCK_FRAMES, sound.frames - position), dtype="float32", always_2d=True)
            if len(block) == 0:
                raise BadAudio(TRUNCATED)
            yield block, sound.samplerate, position
            position += len(block)
    except soundfile.LibsndfileError:
        raise BadAudio("is truncated or damaged") from None


def _with_ffmpeg(path: Path, start: float, stale: bool) -> Iterator[Block]:
    import av

    options = {"format_whitelist": FFMPEG_FORMATS, "ignore_length": str(int(stale))}
    # Before release 19, which needs Python 3.12, PyAV refuses a file whose tags are not UTF-8.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(f"file:{path}", options=options, **lenient) as container:
            tracks = [track for track in container.streams.audio if track.codec_context]
            if len(tracks) != 1:
                raise BadAudio(f"has {len(tracks)} audio tracks, where one is needed")
            yield from _joined(_track_blocks(container, tracks[0], start))
    except BadAudio:
        raise
    except (av.FFmpegError, ValueError):
        raise BadAudio("cannot be decoded as audio") from None


def _track_blocks(
    container: "av.container.InputContainer", track: "av.AudioStream", start: float
) -> Iterator[Block]:
    """A block for each packet, placed by its timestamp, with silence in the gaps."""
    import av

    assert track.time_base is not None
    origin = float((track.start_time or 0) * track.time_base)
    declared = float((track.duration or 0) * track.time_base)
    if not declared and len(container.streams) == 1:
        declared = (container.duration or 0) / av.time_base
    fills_file = declared * (track.codec_context.bit_rate or 0) / 8 <= 1.01 * (container.size or 0)
    if container.format.name in ("aac", "wav", "asf") or (container.format.name == "mp3" and fills_file):
        declared = 0  # perhaps a guess from the size, or one that counts the player's buffering
    position: int | None = 0
    if start > 2:
        container.seek(int((start - 1) / track.time_base), stream=track)  # a decoder needs a run-up
        position = None
    to_float, end, bad_packets = av.AudioResampler(format="flt"), 0.0, 0
    for packet in container.demux(track):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if (bad_packets := bad_packets + 1) > MOST_BAD_PACKETS:
                raise
            continue
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            rate, time = frame.sample_rate, end if frame.time is None else frame.time
            stamped, end = round((time - origin) * rate), time + frame.samples / rate
            position = stamped if position is None else position
            if stamped - position > LONGEST_GAP_SECONDS * rate:
                raise BadAudio("has damaged timestamps")
            while stamped - position > LEAST_GAP_SECONDS * rate:
                gap = min(stamped - position, BLOCK_FRAMES)
                yield np.zeros((gap, frame.layout.nb_channels), np.float32), rate, position
                position += gap
            frame.pts = None
            for converted in to_float.resample(frame):
                yield converted.to_ndarray().reshape(converted.samples, -1), rate, position
                position += converted.samples
    if end < declared - DURATION_SLACK_SECONDS:
        raise BadAudio(TRUNCATED)


def _joined(blocks: Iterator[Block]) -> Iterator[Block]:
    """Small blocks as large ones."""
    held: list[np.ndarray] = []
    for block, rate, position in blocks:
        if not held:
            first = position
        held.append(block)
        if position + len(block) - first >= BLOCK_FRAMES:
            yield np.concatenate(held), rate, first
            held = []
    if held:
        yield np.concatenate(held), rate, first
