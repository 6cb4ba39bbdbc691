"""The sound of any audio or video file, through PyAV."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from ser.audio.blocks import BLOCK_FRAMES, Block, Form, uniform
from ser.audio.containers import Framing
from ser.audio.live import LiveStream
from ser.errors import BadAudio

# Playlists and other formats that point to further files or addresses are left out.
FORMATS = (
    "mov,matroska,ogg,asf,avi,flv,live_flv,mpegts,mpeg,mxf,rm,wav,w64,aiff,au,caf,nistsphere,"
    "flac,wv,ape,tta,mp3,aac,loas,ac3,eac3,dts,amr,gsm"
)
WITHOUT_LOOKING_AHEAD = {
    "probesize": "4096",
    "analyzeduration": "1",
    "max_probe_packets": "1",
    "max_size": "1024",
}
RESTARTING_CLOCKS = ("mpegts", "mpeg")  # their timestamps jump where recordings were joined
LONGEST_DROPOUT_SECONDS = 10  # in those formats; a longer jump is a join, as it is to the ffmpeg command
RUN_UP_SECONDS = 1  # a decoder needs the packets before the first one wanted
CODEC_DELAY_SECONDS = 0.15  # the most that a lossy codec adds or holds back
LEAST_GAP_SECONDS = 0.05  # between timestamps, where packets were lost or not sent
LONGEST_GAP_SECONDS = 3600
BAD_PACKETS, BAD_SHARE = 3, 0.02  # allowed for padding, tags between joined files and poor reception


class Damaged(BadAudio):
    def __init__(self) -> None:
        super().__init__("is truncated or damaged")


def with_ffmpeg(path: Path, start: float, found: Framing, form: Form | None) -> Iterator[Block]:
    whole, origin = f"file:{path}", None
    addresses = [f"subfile,,start,{first},end,{end},,:{whole}" for first, end in found.spans] or [whole]
    try:
        if start > 2 * RUN_UP_SECONDS and len(addresses) == 1:
            with _open(addresses[0], found) as container:
                track = _sound_track(container)
                if (first := next(_frames(track, container.demux(track)), None)) is None:
                    return
                origin, form = _origin(track, first), form or (first.sample_rate, first.layout.nb_channels)
        parts = (_blocks(each, found, start, origin) for each in addresses)
        yield from uniform(chain.from_iterable(parts), form)
    except BadAudio:
        raise
    except (av.FFmpegError, ValueError):
        raise BadAudio("cannot be decoded as audio") from None


def from_stream(stream: LiveStream) -> Iterator[Block]:
    """Each block as soon as it has come. A WAV's header cannot know its length."""
    warnings.filterwarnings("ignore", "The demuxer did not use")  # some options are for WAV alone
    block = None
    try:
        for block in uniform(_blocks(stream, Framing(overruns=True), 0, None), None, least=1):
            yield block
    except (av.FFmpegError, ValueError) as error:
        if isinstance(error, BadAudio) and (block or not isinstance(error, Damaged)):
            raise
        raise BadAudio("cannot be decoded as a stream. Send WAV, as from: ffmpeg -i INPUT -f wav -") from None


def _open(address: Any, found: Framing) -> "av.container.InputContainer":
    options = {"format_whitelist": FORMATS} | ({"ignore_length": "1"} if found.overruns else {})
    options |= WITHOUT_LOOKING_AHEAD if isinstance(address, LiveStream) else {}
    return av.open(address, container_options=options)


def _sound_track(container: "av.container.InputContainer") -> av.AudioStream:
    """Of several, FFmpeg takes the one that is marked as the default."""
    if not isinstance(track := container.streams.best("audio"), av.AudioStream):
        raise BadAudio("has no sound track")
    if track.codec_context is None:
        raise BadAudio("has sound in a codec that FFmpeg cannot decode")
    return track


def _origin(track: av.AudioStream, first: av.AudioFrame) -> float:
    """The timestamp at which the sound begins. A piece copied from a longer file may state the wrong one."""
    stated = float((track.start_time or 0) * (track.time_base or 0))
    return first.time if first.time is not None and first.time - stated > CODEC_DELAY_SECONDS else stated


def _blocks(address: str | LiveStream, found: Framing, start: float, origin: float | None) -> Iterator[Block]:
    """A block for each frame, with silence in the gaps. Given the `origin`, it skips to near `start`."""
    with _open(address, found) as container:
        track = _sound_track(container)
        packets = _packets(container, track, 0 if origin is None else start - RUN_UP_SECONDS, origin or 0)
        kind, rate, position, end = None, 0, 0, 0.0
        for frame in _frames(track, packets):
            time = end if frame.time is None else frame.time
            if origin is None:
                origin = _origin(track, frame)
            elif kind is None:
                rate, position = frame.sample_rate, round((time - origin) * frame.sample_rate)
            if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
                to_float = av.AudioResampler(format="flt")
                rate, position = frame.sample_rate, round(position * frame.sample_rate / (rate or 1))
            stamped, end = round((time - origin) * rate), time + frame.samples / rate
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
        if end < _promised_seconds(container, track) - CODEC_DELAY_SECONDS:
            raise BadAudio("is truncated")


def _packets(
    container: "av.container.InputContainer", track: av.AudioStream, skip_to: float, origin: float
) -> Iterator[av.Packet]:
    assert track.time_base is not None
    if container.format.name not in RESTARTING_CLOCKS:
        if skip_to > max(origin, 0):  # it lands early by the origin, which does no harm
            container.seek(int(skip_to / track.time_base), stream=track)
        try:
            yield from container.demux(track)
        except av.FFmpegError:
            raise Damaged from None
        return
    shift, expected = 0, None
    for packet in container.demux(track):
        if packet.pts is not None:
            jump = 0 if expected is None else packet.pts + shift - expected
            if not -LEAST_GAP_SECONDS < jump * track.time_base < LONGEST_DROPOUT_SECONDS:
                shift -= jump
            packet.pts += shift
            expected = packet.pts + (packet.duration or 0)
        if not skip_to or (expected or 0) * track.time_base >= origin + skip_to:
            yield packet


def _frames(track: av.AudioStream, packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame]:
    # Nothing but a broken last frame tells a truncated FLAC from one that was cut on purpose.
    if is_flac := track.container.format.name == "flac":
        track.codec_context.options = {"err_detect": "crccheck+explode"}
    bad, expected = 0, None
    for count, packet in enumerate(packets):
        try:
            frames = track.decode(packet)
        except av.FFmpegError:
            if is_flac or (bad := bad + 1) > BAD_PACKETS + BAD_SHARE * count:
                raise Damaged from None
            continue
        if is_flac and packet.pts is not None:  # its parser passes over damaged frames
            if expected not in (None, packet.pts):
                raise Damaged
            expected = packet.pts + sum(frame.samples for frame in frames)
        yield from frames


def _promised_seconds(container: "av.container.InputContainer", track: av.AudioStream) -> float:
    """The length in the header, for the formats that state no size in bytes; else 0."""
    seconds = float((track.duration or 0) * (track.time_base or 0))
    # Without a header, FFmpeg gives an MP3 the length that would just fill the file.
    exceeds_file = seconds * (track.codec_context.bit_rate or 0) / 8 > 1.01 * (container.size or 0)
    name = container.format.name
    return seconds if name in ("mxf", "tta") or (name == "mp3" and exceeds_file) else 0
