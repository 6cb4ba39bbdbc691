"""Audio as people have it, and each way in which a file can be bad."""

import struct

import av
import numpy as np
import pytest
import soundfile
import soxr
import torch
from support import encode

from ser.audio.inputs import find_audio
from ser.audio.recording import Recording
from ser.errors import BadAudio


def chord(rate, seconds=2.0):
    time = np.arange(round(rate * seconds)) / rate
    return (0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1230 * time)).astype(np.float32)


def assert_is_the_chord(wave):
    assert wave.dtype == np.float32 and abs(len(wave) - 32_000) < 2_000
    spectrum = np.abs(np.fft.rfft(wave[8_000:24_000])) / 8_000
    np.testing.assert_allclose(spectrum[[440, 1230]], [0.3, 0.2], rtol=0.2)


LIBSNDFILE = [
    *(("a.wav", subtype, 44_100) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *(
        ("a.wav", subtype, 8_000)
        for subtype in ("ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM", "GSM610", "G721_32")
    ),
    ("a.flac", "PCM_24", 192_000),
    ("a.aiff", "PCM_16", 22_050),
    ("a.ogg", "VORBIS", 32_000),
    ("خشم [1], 'b'.WAV", "PCM_16", 11_025),
]
FFMPEG = [
    ("a.opus", "libopus", 48_000, None),
    ("a.MP3", "libmp3lame", 44_100, "mp3"),
    ("a.m4a", "aac", 44_100, None),
    ("a.m4a", "alac", 48_000, None),
    ("a.webm", "libopus", 48_000, None),
    ("a.wav", "g722", 16_000, None),
    ("a.wav", "libmp3lame", 16_000, None),
    ("a.wma", "wmav2", 44_100, None),
    ("from a browser.wav", "libopus", 48_000, "webm"),
]


@pytest.mark.parametrize(("name", "subtype", "rate"), LIBSNDFILE)
def test_libsndfile_formats(tmp_path, name, subtype, rate):
    soundfile.write(tmp_path / name, chord(rate), rate, subtype)
    assert_is_the_chord(Recording(tmp_path / name).read().wave())


@pytest.mark.parametrize(("name", "codec", "rate", "container"), FFMPEG)
def test_ffmpeg_formats(tmp_path, name, codec, rate, container):
    assert_is_the_chord(Recording(encode(tmp_path / name, chord(rate), rate, codec, container)).read().wave())


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.aiff", "pcm_s16be"),
        ("a.flac", "flac"),
        ("a.opus", "libopus"),
        ("a.mp3", "libmp3lame"),
        ("a.m4a", "aac"),
        ("a.webm", "libopus"),
    ],
)
@pytest.mark.parametrize("kept", [0.4, 0.8])
def test_truncation_is_noticed(tmp_path, name, codec, kept):
    path = encode(tmp_path / name, chord(48_000, 5), 48_000, codec)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BadAudio, match="truncated"):
        Recording(path).read()


@pytest.mark.parametrize(("container", "tag_length"), [("RF64", 1), ("W64", 0), ("WAV", 1), ("WAV", 800)])
def test_truncation_is_noticed_in_each_kind_of_wav(tmp_path, container, tag_length):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 16_000, 1, format=container) as file:
        if tag_length:
            file.title = file.artist = file.comment = "x" * tag_length
        file.write(chord(16_000))
    assert_is_the_chord(Recording(path).read().wave())
    path.write_bytes(path.read_bytes()[:-9_000])
    with pytest.raises(BadAudio, match="truncated"):
        Recording(path).read()


@pytest.mark.parametrize(
    ("name", "codec", "tail"),
    [
        ("a.mp3", "libmp3lame", b"TAG" + "Gespräch".encode("latin-1").ljust(125, b"\0")),
        ("a.mp3", "libmp3lame", bytes(3_000)),
        ("a.opus", "libopus", b"TAG" + bytes(125)),
        ("a.wav", "pcm_s16le", b"ID3" + bytes(range(256)) * 99),
    ],
    ids=["mp3 tag", "mp3 padding", "ogg tag", "wav tag"],
)
def test_tags_and_padding_are_not_audio(tmp_path, name, codec, tail):
    path = encode(tmp_path / name, chord(48_000), 48_000, codec)
    path.write_bytes(path.read_bytes() + tail)
    assert_is_the_chord(Recording(path).read().wave())


def test_a_gap_between_timestamps_is_silence(tmp_path):
    with av.open(str(path := tmp_path / "a.webm"), "w") as file:
        stream = file.add_stream("libopus", rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(chord(48_000, 8)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = 48_000, 0
        packets = [*stream.encode(frame), *stream.encode(None)]
        file.mux(packets[:100] + packets[200:])  # 20 ms each
    wave = Recording(path).read().wave()
    assert abs(len(wave) - 8 * 16_000) < 400 and np.abs(wave[34_000:62_000]).max() < 1e-3
    assert_is_the_chord(Recording(path, start=5.5, end=7.5).read().wave())


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFFFFF, 0, 8_000])
def test_a_streamed_wav_is_read_whole(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", chord(16_000), 16_000)
    content = path.read_bytes()
    path.write_bytes(
        content[:4]
        + struct.pack("<I", min(size + 36, 0xFFFFFFFF))
        + content[8:40]
        + struct.pack("<I", size)
        + content[44:]
    )
    assert_is_the_chord(Recording(path).read().wave())


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"Some notes, and no audio.\n" * 99, "cannot be decoded"),
        (b"ffconcat version 1.0\nfile other.wav\n", "cannot be decoded"),
        (np.zeros(0), "is empty"),
        (np.zeros(999), "is silent"),
        (np.full(999, 0.25), "is silent"),
        (np.resize([8, -8], 16_000) / 32_768, "is silent"),
        (np.array([0.1, np.nan, 0.2]), "not finite"),
        (np.array([0.1, np.inf, 0.2]), "not finite"),
        (np.resize([0.1, -0.1], 121 * 8_000), "start and end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_audio_has_a_reason(tmp_path, content, reason):
    soundfile.write(tmp_path / "other.wav", chord(8_000), 8_000)
    path = tmp_path / "a.wav"
    path.write_bytes(content) if isinstance(content, bytes) else soundfile.write(
        path, content, 8_000, "FLOAT"
    )
    with pytest.raises(BadAudio, match=reason):
        Recording(path).read()


@pytest.mark.parametrize("blocks", [25, 26])
def test_a_silent_gsm_wav_is_silent(tmp_path, blocks):
    """After an odd number of blocks, libsndfile decodes the padding byte as one more."""
    soundfile.write(tmp_path / "a.wav", np.zeros(320 * blocks), 8_000, "GSM610")
    with pytest.raises(BadAudio, match="is silent"):
        Recording(tmp_path / "a.wav").read()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.m4a", "alac"), ("a.mp3", "libmp3lame")]
)
def test_a_segment_is_that_part_of_the_whole(tmp_path, name, codec):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, 40 * 16_000)
    path = encode(tmp_path / name, noise, 16_000, codec)
    whole = Recording(path).read().samples
    for start, end in [(0.5, 1.25), (15, 35.5)]:
        part = Recording(path, start=start, end=end).read().samples
        np.testing.assert_allclose(part, whole[int(start * 16_000) : int(end * 16_000)], atol=1e-3)
    with pytest.raises(BadAudio, match="ends at 40"):
        Recording(path, start=39, end=4_000).read()
    with pytest.raises(BadAudio, match="no audio from 50"):
        Recording(path, start=50).read()


def test_channels(tmp_path):
    channels = np.random.default_rng(0).uniform(-1, 1, (999, 6)).astype(np.float32)
    soundfile.write(path := tmp_path / "a.wav", channels, 16_000, "FLOAT")
    np.testing.assert_allclose(Recording(path).read().wave(), channels.mean(axis=1), atol=1e-6)
    np.testing.assert_array_equal(Recording(path, channel=4).read().wave(), channels[:, 4])
    with pytest.raises(BadAudio, match="no channel 6"):
        Recording(path, channel=6).read()


def test_arrays_in_any_layout_equal_the_file(tmp_path):
    pcm = np.random.default_rng(0).integers(-9_000, 9_000, (5_000, 2), dtype=np.int16)
    soundfile.write(path := tmp_path / "a.flac", pcm, 44_100)
    for array in (
        pcm,
        pcm.T,
        pcm / 32_768,
        torch.tensor(pcm.T / 32_768),
        pcm.tolist(),
        pcm.astype(np.int32) << 16,
    ):
        assert Recording((array, 44_100)).read().content == Recording(path).read().content


def test_a_bfloat16_tensor_is_read():
    wave = torch.tensor(chord(16_000)).bfloat16()
    np.testing.assert_array_equal(Recording((wave, 16_000)).read().wave(), wave.float())


def test_resampling_lets_no_alias_through():
    tone = np.sin(2 * np.pi * 8_600 * np.arange(48_000) / 48_000)
    assert np.abs(Recording((tone, 48_000)).read().wave()[999:-999]).max() < 1e-4


def test_a_stream_equals_the_whole():
    noise = np.random.default_rng(0).uniform(-1, 1, 20 * 44_100).astype(np.float32)
    streamed = np.concatenate(list(Recording((noise, 44_100)).stream()))
    np.testing.assert_allclose(streamed, soxr.resample(noise, 44_100, 16_000), atol=1e-5)


def test_litter_and_looping_links_are_passed_over(tmp_path):
    for name in [
        "b/x.WAV",
        "b/._x.wav",
        "__MACOSX/b/x.wav",
        ".DS_Store",
        "README.txt",
        ".trash/y.wav",
        "a.m4a",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert list(find_audio(tmp_path)) == [tmp_path / "a.m4a", tmp_path / "b" / "x.WAV"]


def test_tags_that_are_not_utf_8_change_nothing(tmp_path):
    encode(path := tmp_path / "a.m4a", 0.1 * np.sin(np.arange(16_000) / 5), 16_000, "aac")
    clean, content = Recording(path).read().content, path.read_bytes()
    assert b"SoundHandler" in content
    path.write_bytes(content.replace(b"SoundHandler", "Tonspur Bär ".encode("latin-1")))
    assert Recording(path).read().content == clean
