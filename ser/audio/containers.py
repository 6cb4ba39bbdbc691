"""What a file's framing says and decoders do not: whether it is whole, and where its parts lie."""

import io
import os
import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, Literal, NamedTuple

# A program that writes to a pipe cannot go back to its header, and leaves about 2 or 4 GiB there.
UNKNOWN_SIZE = 0x7F000000
SLACK_BYTES = 128  # some programs count the header into the data's size
ID3V1_BYTES = 128
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class Framing(NamedTuple):
    truncated: bool = False
    plain: bool = True  # libsndfile may be asked
    overruns: bool = False  # a WAV's audio goes on past the size in its header
    spans: tuple[tuple[int, int], ...] = ()  # of bytes, for FFmpeg to open in turn instead of the whole


def framing(file: BinaryIO) -> Framing:
    size, start = file.seek(0, os.SEEK_END), 0
    if (tag := _read(file, 0, 10)).startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    head = _read(file, start, 4096)

    def lacks(end: float) -> bool:
        return end > size + SLACK_BYTES

    match head[:4]:
        case b"RIFF" | b"RIFX" | b"FORM":
            order: Literal["little", "big"] = "little" if head.startswith(b"RIFF") else "big"
            if head.startswith(b"WAVE", 8) and _holds_audio(
                file, start + 8 + int.from_bytes(head[4:8], order)
            ):
                return Framing(plain=False, overruns=True)
            # The whole file's size is second best, as it may lack only a tag.
            chunks = _chunks(file, start + (0 if head[8:12] == b"AVI " else 12), order)
            ends = (end for name, end in chunks if name in (b"data", b"SSND", b"RIFF"))
            return Framing(lacks(end := next(ends, 0)) and end < UNKNOWN_SIZE)
        case b"RF64" | b"riff":  # RF64 and W64 have sizes of 64 bits
            end = int.from_bytes(head[28:36] if head.startswith(b"RF64") else head[16:24], "little")
            return Framing(lacks(end) and end < 2**62 and not UNKNOWN_SIZE <= end <= 2**32)
        case b".snd":
            return Framing(lacks(end := int.from_bytes(head[8:12])) and end < UNKNOWN_SIZE)
        case b"fLaC":
            # A piece copied from a FLAC keeps its frames' numbers, and libsndfile makes up the earlier ones.
            first_frame = _flac_metadata_end(file, start + 4)
            plain = _read(file, first_frame + 4, 1) == b"\0"
            # FFmpeg 7 counts a closing tag into the last frame's checksum.
            tagged = _read(file, max(0, size - ID3V1_BYTES), 3) == b"TAG"
            return Framing(first_frame > size, plain, spans=((0, size - ID3V1_BYTES),) if tagged else ())
        case b"OggS":
            return _ogg(file, start, size)
        case b"\x1aE\xdf\xa3":
            return Framing(_matroska_end(head) > size, plain=False)
        case b"0&\xb2u" if ASF_FILE_PROPERTIES in head:
            end = int.from_bytes(head.partition(ASF_FILE_PROPERTIES)[2][24:32], "little")
            return Framing(lacks(end) and end < UNKNOWN_SIZE, plain=False)
        case b"FLV\x01" if stated := re.search(rb"\x08filesize\0(.{8})", head, re.DOTALL):
            return Framing(lacks(struct.unpack(">d", stated[1])[0]), plain=False)
    if head[4:8] == b"ftyp":
        ends_of = dict(_boxes(file))
        cut = b"moov" not in ends_of or any(
            ends_of.get(name, 0) > size for name in (b"moov", b"moof", b"mdat")
        )
        return Framing(cut and head[8:12] not in (b"heic", b"avif"), plain=False)  # those two are photos
    # libsndfile only estimates the length of MPEG audio, and stops there.
    return Framing(start > size, plain=not re.match(rb"\xff[\xe0-\xff]", head))


def pcm16_header(head: bytes) -> tuple[int, int, int] | None:
    """Its size, channels and rate, if these first bytes are a plain 16-bit WAV's."""
    if len(head) < 44 or not re.match(rb"RIFF....WAVEfmt ....\x01\0", head, re.DOTALL):
        return None
    channels, rate, bits = struct.unpack_from("<HI6xH", head, 22)
    if bits != 16 or not channels:
        return None
    start = 12
    for name, end in _chunks(io.BytesIO(head), start, "little"):
        if name == b"data":
            return start + 8, channels, rate
        start = end + end % 2
    return None


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _chunks(file: BinaryIO, offset: int, order: Literal["little", "big"]) -> Iterator[tuple[bytes, int]]:
    """The name and end of each chunk of a WAV, AVI or AIFF."""
    while len(header := _read(file, offset, 8)) == 8 and header[0]:
        length = int.from_bytes(header[4:], order)
        yield header[:4], offset + 8 + length
        offset += 8 + length + length % 2


def _holds_audio(file: BinaryIO, offset: int) -> bool:
    """Whether more than a tag or padding follows, as when a recorder stopped updating its header."""
    rest = _read(file, offset, 1 << 20)
    is_tag = re.match(rb"\0?(ID3|id3 |TAG|APETAGEX|LIST)", rest)
    return len(rest) > 8 * SLACK_BYTES and not is_tag and bool(rest.strip(b"\0"))


def _boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """The name and end of each outermost box of an MP4."""
    offset, size = 0, file.seek(0, os.SEEK_END)
    while offset + 8 <= size:
        header = _read(file, offset, 16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        offset = offset + length if length else size  # 0 stands for the rest of the file
        yield header[4:8], offset


def _matroska_end(head: bytes) -> int:
    """Where the segment ends, or 0 if it was written as a stream, as browsers do."""
    before, segment_id, rest = head.partition(b"\x18\x53\x80\x67")
    if not rest:
        return 0
    width = 9 - rest[0].bit_length()  # the leading zeros give the number of bytes
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    return 0 if length == unknown else len(before + segment_id) + width + length


def _flac_metadata_end(file: BinaryIO, offset: int) -> int:
    while header := _read(file, offset, 4):
        offset += 4 + int.from_bytes(header[1:])
        if header[0] & 0x80:  # marks the last block
            break
    return offset


def _ogg(file: BinaryIO, offset: int, size: int) -> Framing:
    """The last page must be whole. A link begins with a run of its streams' first pages."""
    links, was_first = [], False
    while (page := _read(file, offset, 27 + 255)).startswith(b"OggS") and len(page) >= 27:
        if (is_first := bool(page[5] & 2)) and not was_first:
            links.append(offset)
        offset, was_first = offset + 27 + page[26] + sum(page[27 : 27 + page[26]]), is_first
    truncated = offset > size or (bool(page) and b"OggS".startswith(page[:4]))
    if len(links) < 2:
        return Framing(truncated)
    # libsndfile stops after one link, and FFmpeg at a change of rate or channels.
    return Framing(truncated, plain=False, spans=tuple(pairwise([*links, size])))
