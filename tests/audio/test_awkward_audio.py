"""Video, and audio that was cut, joined or streamed: read as it is, unless it really is truncated."""

import io
import os
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from ser.audio.decoding import BLOCK_FRAMES, decode
from ser.audio.inputs import find_audio
from ser.errors import BadAudio

RATE = 48_000


def sweep(seconds=6.0, rate=RATE):
    """No two moments sound alike."""
    time = np.arange(round(rate * seconds)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 + 40 * time) * time)).astype(np.float32)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def write(target, codec, *waves, rate=RATE, layout="mono", video=None, offset=0, **options):
    """A track for each of `waves`, the same in every channel."""
    name = target if isinstance(target, Pipe) else str(target)
    with av.open(name, "w", format=options.pop("format", None), options=options) as file:
        tracks = [file.add_stream(codec, rate=rate, layout=layout) for _ in waves]
        pictures = file.add_stream(video, rate=25, width=32, height=32) if video else None
        packets = []
        for track, wave in zip(tracks, waves, strict=True):
            if codec != "libmp3lame":  # at some rates it fails to flush
                track.codec_context.bit_rate = 192_000
            samples = np.tile(wave, (av.AudioLayout(layout).nb_channels, 1))
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, offset * rate, Fraction(1, rate)
            packets += [*track.encode(frame), *track.encode(None)]
        for number in range(150 if video else 0):
            picture = av.VideoFrame.from_ndarray(np.full((32, 32, 3), number, np.uint8), format="rgb24")
            picture.pts, picture.time_base = 25 * offset + number, Fraction(1, 25)
            packets += pictures.encode(picture)
        file.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return target


def read(path, start=0):
    """(frames, channels) from `start` seconds, and the rate."""
    blocks = list(decode(path, start))
    (rate,) = {rate for _, rate, _ in blocks}
    assert max(len(block) for block, _, _ in blocks) <= 2 * BLOCK_FRAMES
    skipped = round(start * rate) - blocks[0][2]
    assert skipped >= 0
    return np.concatenate([block for block, _, _ in blocks])[skipped:], rate


def assert_sweeps(samples, rate, seconds=6.0):
    assert abs(len(samples) / rate - seconds) < 0.1
    for middle in (1, seconds - 1):
        part = samples[round((middle - 0.25) * rate) : round((middle + 0.25) * rate)].mean(axis=1)
        assert abs(2 * np.abs(np.fft.rfft(part)).argmax() - (200 + 80 * middle)) < 20
        assert part.std() == pytest.approx(0.4 / 2**0.5, rel=0.1)


VIDEOS = [
    ("a.mkv", "aac", "mpeg4"),
    ("a.m4v", "aac", "mpeg4"),
    ("a.wmv", "wmav2", "wmv2"),
    ("a.avi", "libmp3lame", "mpeg4"),
    ("a.flv", "aac", "flv"),
    ("a.mts", "ac3", "mpeg4"),
    ("a.ts", "aac", "mpeg4"),
    ("a.mpg", "mp2", "mpeg1video"),
]


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [*VIDEOS, ("a.wv", "wavpack", None), ("a.ac3", "ac3", None), ("a.mp2", "mp2", None)],
)
def test_it_is_found_and_read_under_any_name(tmp_path, name, codec, video):
    path = write(tmp_path / name, codec, sweep(), video=video)
    assert list(find_audio(tmp_path)) == [path]
    whole, rate = read(path)
    assert_sweeps(whole, rate)
    assert abs(len(read(path, 4.5)[0]) - (len(whole) - 4.5 * rate)) < 0.03 * rate
    np.testing.assert_array_equal(read(path.rename(tmp_path / "a.wav"))[0], whole)


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [*VIDEOS[:5], ("a.wv", "wavpack", None), ("a.oga", "flac", None), ("a.au", "pcm_s16be", None)],
)
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_a_download_that_stopped_is_truncated(tmp_path, name, codec, video, kept):
    path = write(tmp_path / name, codec, sweep(), video=video)
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(BadAudio, match="is truncated"):
        read(path)


def test_a_video_without_sound_says_so(tmp_path):
    with pytest.raises(BadAudio, match="has no sound track"):
        read(write(tmp_path / "a.mp4", None, video="mpeg4"))


@pytest.mark.parametrize("default", [0, 1])
def test_the_default_track_is_taken(tmp_path, default):
    waves = [sweep() if number == default else np.zeros(RATE, np.float32) for number in range(2)]
    content = bytearray(write(path := tmp_path / "a.mp4", "aac", *waves).read_bytes())
    for number, header in enumerate((content.index(b"tkhd"), content.rindex(b"tkhd"))):
        content[header + 7] = 2 + (number == default)  # the lowest flag enables a track
    path.write_bytes(content)
    assert_sweeps(*read(path))


@pytest.mark.parametrize("tag", [b"", b"TAG" + bytes(125)], ids=["", "tagged"])
@pytest.mark.parametrize("kept", [slice(0, 10), slice(0, 70), slice(10, None), slice(10, 70)], ids=str)
def test_a_flac_cut_without_encoding_holds_just_its_frames(tmp_path, kept, tag):
    soundfile.write(path := tmp_path / "a.flac", sweep(8), RATE)
    whole, content = read(path)[0], path.read_bytes()
    with av.open(str(path)) as file:
        packets = [packet for packet in file.demux() if packet.size]
        header = content[: len(content) - sum(packet.size for packet in packets)]
        packets = packets[kept]
        piece = whole[packets[0].pts : packets[-1].pts + packets[-1].duration]
        path.write_bytes(header + b"".join(map(bytes, packets)) + tag)
    np.testing.assert_array_equal(read(path)[0], piece)
    if len(piece) > 4 * RATE:
        np.testing.assert_array_equal(read(path, 4)[0], piece[4 * RATE :])


def test_a_damaged_flac_is_not_read_as_noise(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", np.random.default_rng(0).uniform(-1, 1, RATE), RATE)
    content = bytearray(path.read_bytes())
    content[30_000:30_100] = bytes(100)
    path.write_bytes(content)
    with pytest.raises(BadAudio, match="damaged"):
        read(path)


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (48_000, 1), (16_000, 2)])
@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_a_chained_ogg_is_its_links_in_turn(tmp_path, subtype, rate, channels):
    first, second, path = (tmp_path / name for name in ("1.ogg", "2.ogg", "a: b,c.ogg"))
    soundfile.write(first, sweep(3, 16_000), 16_000, subtype)
    soundfile.write(second, np.tile(sweep(6, rate)[3 * rate :, None], channels), rate, subtype)
    path.write_bytes(first.read_bytes() + second.read_bytes())
    whole, rate = read(path)
    assert_sweeps(whole, rate)
    np.testing.assert_array_equal(read(path, 4)[0], whole[4 * rate :])
    os.truncate(path, path.stat().st_size - 99)
    with pytest.raises(BadAudio, match="truncated"):
        read(path)


@pytest.mark.parametrize(
    ("rate", "layouts"),
    [(44_100, ("mono", "mono")), (RATE, ("mono", "stereo")), (32_000, ("stereo", "mono"))],
)
def test_a_change_midway_is_converted(tmp_path, rate, layouts):
    bare = {"write_xing": "0", "id3v2_version": "0"}
    first = write(tmp_path / "1.mp3", "libmp3lame", sweep(2), layout=layouts[0], **bare)
    rest = sweep(6, rate)[round(2.1 * rate) :]
    second = write(tmp_path / "2.mp3", "libmp3lame", rest, rate=rate, layout=layouts[1], **bare)
    (path := tmp_path / "a.mp3").write_bytes(first.read_bytes() + second.read_bytes())
    whole, rate = read(path)
    assert_sweeps(whole, rate)
    part, part_rate = read(path, 4.5)
    assert (rate, part_rate) == (RATE, RATE) and part.shape[1] == whole.shape[1] == 1 + (
        layouts[0] == "stereo"
    )
    assert abs(len(part) - (len(whole) - 4.5 * RATE)) < 0.05 * RATE  # a frame is lost at the join


def test_many_joined_mp3s_are_read(tmp_path):
    path = write(tmp_path / "a.mp3", "libmp3lame", sweep(2))
    path.write_bytes(8 * path.read_bytes())
    assert 16 < len(read(path)[0]) / RATE < 17


@pytest.mark.parametrize("offsets", [(5_000, 5_003), (5_000, 20), (20, 9_000)])
def test_a_transport_streams_clock_may_start_anywhere(tmp_path, offsets):
    halves = zip(np.split(sweep(), 2), offsets, strict=True)
    parts = [write(tmp_path / "a.ts", "mp2", half, offset=offset).read_bytes() for half, offset in halves]
    (path := tmp_path / "a.ts").write_bytes(b"".join(parts))
    whole, rate = read(path)
    assert_sweeps(whole, rate)
    np.testing.assert_allclose(read(path, 4.5)[0], whole[round(4.5 * RATE) :], atol=1e-3)


def test_surround_sound_keeps_its_channels(tmp_path):
    samples, rate = read(write(tmp_path / "a.mkv", "flac", sweep(), layout="5.1"))
    assert samples.shape[1] == 6
    assert_sweeps(samples, rate)


@pytest.mark.parametrize(("kind", "codec"), [("webm", "libopus"), ("flac", "flac"), ("avi", "pcm_s16le")])
def test_a_file_written_to_a_pipe_is_whole(tmp_path, kind, codec):
    (path := tmp_path / f"a.{kind}").write_bytes(write(Pipe(), codec, sweep(), format=kind).getvalue())
    assert_sweeps(*read(path))


def test_an_aiff_that_sox_wrote_to_a_pipe_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.aiff", sweep(), RATE)
    content = bytearray(path.read_bytes())
    for name, size in ((b"FORM", 0x7F000050), (b"SSND", 0x7F000008)):
        place = content.index(name) + 4
        content[place : place + 4] = size.to_bytes(4)
    path.write_bytes(content)
    assert_sweeps(*read(path))


def test_opus_with_rounded_timestamps_is_whole(tmp_path):
    """As made from a container that counts in milliseconds."""
    with av.open(str(path := tmp_path / "a.opus"), "w") as file:
        track = file.add_stream("libopus", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(sweep(9)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        for number, packet in enumerate([*track.encode(frame), *track.encode(None)]):
            packet.pts = packet.dts = packet.pts + 24 * (number > 350)
            file.mux(packet)
    assert_sweeps(*read(path), seconds=9)


@pytest.mark.parametrize("name", ["a.ts", "a.m3u8", "a.mp4"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_a_playlist_is_not_followed(tmp_path, name, text):
    write(tmp_path / "other.ts", "aac", sweep())
    (tmp_path / name).write_text(text)
    with pytest.raises(BadAudio, match="cannot be decoded"):
        read(tmp_path / name)


def test_plain_files_do_not_import_pyav(tmp_path):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("wav", "flac", "ogg")]
    for path in paths:
        soundfile.write(path, sweep(1), RATE)
    code = (
        "import sys, pathlib; from ser.audio.decoding import decode\n"
        "assert all(list(decode(pathlib.Path(name))) for name in sys.argv[1:]) and 'av' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, *paths], check=True)
