"""Copies of a recording are found, and nothing else is."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from support import encode

from ser.audio.copies import copies_among, difference, find_copies
from ser.audio.fingerprint import fingerprint
from ser.audio.recording import Recording
from ser.data.demo import MANNERS, voice

NOTHING = np.empty(0, np.uint8)


@pytest.fixture(scope="module")
def waves():
    random = np.random.default_rng(0)
    return [voice(manner, pitch, 1.0, random) for manner in MANNERS.values() for pitch in (110, 190)]


def prints_of(waves):
    return [fingerprint(wave.astype(np.float32)) for wave in waves]


def through(path, wave, rate, codec):
    return Recording(encode(path, soxr.resample(wave, 16_000, rate), rate, codec)).read().wave()


def hiss(samples, seed=0):
    return np.random.default_rng(seed).normal(size=samples).astype(np.float32)


def in_room_tone(wave):
    tone = 0.1 * wave.std() * hiss(70_001)
    return np.concatenate([tone[:23_457], wave, tone[23_457:]])


def random_prints(count):
    return np.random.default_rng(count).integers(256, size=(count, 256), dtype=np.uint8)


def flipped(prints, share):
    return prints ^ np.packbits(np.random.default_rng(1).random((len(prints), 2048)) < share, axis=1)


COPIES = {
    "mp3": lambda wave, folder: through(folder / "a.mp3", wave, 44_100, "libmp3lame"),
    "aac": lambda wave, folder: through(folder / "a.mp4", wave, 44_100, "aac"),
    "opus": lambda wave, folder: through(folder / "a.ogg", wave, 48_000, "libopus"),
    "8 kHz": lambda wave, _: Recording((soxr.resample(wave, 16_000, 8_000), 8_000)).read().wave(),
    "quieter": lambda wave, _: np.round(wave * 1000) / 2**15,
    "inverted, with an offset": lambda wave, _: 0.3 - wave / 100,
    "silence": lambda wave, _: np.pad(wave, (12_345, 67_891)),
    "room tone": lambda wave, _: in_room_tone(wave),
    "all at once": lambda wave, folder: through(
        folder / "a.mp3", in_room_tone(wave) / 9, 8_000, "libmp3lame"
    ),
}


@pytest.mark.parametrize("kind", COPIES)
def test_each_copy_is_linked_to_its_original_alone(kind, waves, tmp_path):
    originals, copies = prints_of(waves), prints_of(COPIES[kind](wave, tmp_path) for wave in waves)
    assert sorted(find_copies(originals + copies).T.tolist()) == [[n, n + 8] for n in range(8)]
    assert copies_among(copies, originals[:5]).tolist() == [True] * 5 + [False] * 3


def test_a_long_recording_is_found_but_its_segments_are_not_each_others_copies(tmp_path):
    random = np.random.default_rng(1)
    long = np.concatenate([voice(MANNERS["neutral"], 190, 1.0, random) for _ in range(40)])
    segments = [long[start : start + 32_000] for start in range(0, 600_000, 28_000)]
    prints = prints_of([long, COPIES["mp3"](long, tmp_path), *segments])
    assert find_copies(prints).tolist() == [[0], [1]]
    assert {each.nbytes for each in prints} == {256}


@pytest.mark.parametrize("manner", MANNERS)
def test_takes_by_one_voice_are_not_copies(manner):
    random = np.random.default_rng(2)
    assert not find_copies(prints_of(voice(MANNERS[manner], 190, 1.0, random) for _ in range(60))).size


@pytest.mark.parametrize("background", ["hiss", "hum"])
def test_a_shared_background_brings_clips_no_closer(background, waves):
    hum = sum(np.sin(2 * np.pi * 50 * k * np.arange(96_000) / 16_000 + k * k) for k in range(1, 30))
    shared = hiss(96_000) if background == "hiss" else hum / hum.std()
    prints = np.stack(prints_of(np.pad(wave / wave.std(), 40_000) + shared / 2 for wave in waves))
    assert difference(prints[:, None], prints)[np.triu_indices(8, 1)].min() > 0.4


@pytest.mark.filterwarnings("error")
def test_silence_and_scraps_have_no_fingerprint_and_no_copies(waves):
    scrap = waves[0][:2_000]
    unusable = [np.zeros(0), np.zeros(16_000), np.ones(16_000), np.full(16_000, np.nan), scrap]
    empty = prints_of([*unusable, np.pad(scrap, 16_000)])
    assert all(each.shape == (0,) and each.dtype == np.uint8 for each in empty)
    one = fingerprint(waves[0])
    assert find_copies([*empty, one, NOTHING, one]).tolist() == [[6], [8]]
    assert copies_among([NOTHING, one], [NOTHING, one]).tolist() == [False, True]
    for few in ([], empty, [one]):
        assert find_copies(few).shape == (2, 0)
        assert copies_among(few, []).tolist() == [False] * len(few)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gain", [1e-30, 1e30])
def test_the_level_changes_nothing(gain, waves):
    assert difference(fingerprint(waves[0]), fingerprint(waves[0] * gain)) < 0.005


def test_the_bits_are_those_that_model_files_hold():
    time = np.arange(24_000) / 16_000
    phase = 2 * np.pi * (140 * time + 3 * np.sin(7 * time**2))
    wave = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.sin(9 * time) ** 2
    stored = np.frombuffer(
        bytes.fromhex("260936ce1bd2ca332f2468c7f0584f92a3b05d96417f0c93535b7b977ee648be"), np.uint8
    )
    assert difference(fingerprint(wave.astype(np.float32))[::8], stored) < 0.01


def test_distant_copies_are_found_in_a_crowd():
    crowd = random_prints(10_000)
    copies, strangers = flipped(crowd[:200], 0.2), flipped(crowd[200:400], 0.3)
    pairs = find_copies([*crowd, *copies, *strangers])
    assert sorted(pairs.T.tolist()) == [[n, 10_000 + n] for n in range(200)]
    assert copies_among([*copies, *strangers], list(crowd)).tolist() == [True] * 200 + [False] * 200


def test_thousands_of_copies_are_connected_by_as_many_pairs():
    same = random_prints(2).repeat(1_000, axis=0)
    pairs = find_copies([*same, *flipped(same, 0.15)])
    assert pairs.shape[1] < 8_000
    groups = connected_components(coo_array((np.ones(pairs.shape[1]), pairs), shape=(4_000, 4_000)))[1]
    assert groups.tolist() == ([0] * 1_000 + [1] * 1_000) * 2


@pytest.mark.corpus
def test_berlin_has_no_copies_until_it_is_encoded(corpora, tmp_path):
    paths = sorted(path for path in (corpora / "berlin").rglob("*") if path.suffix in (".wav", ".flac"))
    speech = [soundfile.read(path, dtype="float32")[0] for path in paths]
    prints = prints_of(speech)
    assert not find_copies(prints).size
    copies = prints_of(COPIES["all at once"](wave, tmp_path) for wave in speech[::20])
    assert copies_among(copies, prints).all()
