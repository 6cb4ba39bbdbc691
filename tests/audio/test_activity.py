"""Finding speech in a clip, utterances in a call, and the mix of channels."""

import tracemalloc

import numpy as np
import onnxruntime
import pytest
import soxr
import torch

from ser.audio.activity import find_speech, to_frames
from ser.audio.detector import CONTEXT, FRAME, detector, weights_folder
from ser.audio.recording import Recording
from ser.audio.utterances import find_utterances
from ser.data.demo import MANNERS, voice

RATE = 16_000
TIME = np.arange(3 * RATE) / RATE


def noise(seconds, level=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, level, int(seconds * RATE)).astype(np.float32)


def sound(seconds, seed=0):
    return voice(MANNERS["neutral"], 120, seconds, np.random.default_rng(seed))


def spans(utterances):
    return [(each.channel, each.start / RATE, each.end / RATE) for each in utterances]


def test_the_detector_equals_its_makers_network():
    wave = np.concatenate([noise(0.5, 0.01), sound(2)])[: 75 * FRAME]
    frames = torch.tensor(to_frames(np.pad(wave, (CONTEXT, 0))))
    theirs, memory = (
        onnxruntime.InferenceSession(weights_folder() / "silero_vad.onnx"),
        np.zeros((2, 1, 128), "f"),
    )
    expected = torch.empty(len(frames))
    for number, frame in enumerate(frames.numpy()):
        probability, memory = theirs.run(None, {"input": frame[None], "state": memory, "sr": np.array(RATE)})
        expected[number] = probability.item()
    first, state = detector()(frames[:30])
    torch.testing.assert_close(
        torch.cat([first, detector()(frames[30:], state)[0]]), expected, atol=1e-4, rtol=0
    )
    assert expected.max() - expected.min() > 0.3


@pytest.mark.parametrize(
    "wave",
    [
        noise(3),
        noise(10 / RATE),
        np.zeros(RATE),
        np.sin(2 * np.pi * 440 * TIME),
        np.sin(2 * np.pi * 130 * TIME * (1 + TIME / 3)),
        *(sum(np.sin(2 * np.pi * mains * n * TIME) / n for n in range(1, 8)) for mains in (50, 60, 100, 120)),
    ],
)
def test_tones_hum_hiss_and_scraps_are_not_speech_and_are_left_whole(wave):
    speech = find_speech(wave)
    assert not speech.found and len(speech.samples(len(wave))) == len(wave)


@pytest.mark.corpus
def test_speech_is_found_whatever_its_gain_and_its_surroundings(real_speech):
    for wave in (each.numpy() for each in real_speech):
        alone = len(find_speech(wave).samples(len(wave)))
        assert all(find_speech(gain * wave).found for gain in (1, 1e-3)) and alone > 0.75 * len(wave)
        tone = noise(2, wave.std() / 50)
        padded = np.concatenate([tone, wave, tone])
        assert abs(len(find_speech(padded).samples(len(padded))) - alone) < 0.4 * RATE
        paused = np.concatenate([wave, tone, tone, wave])
        assert len(find_speech(paused).samples(len(paused))) < 2 * alone + 1.2 * RATE


@pytest.mark.corpus
def test_each_turn_of_a_telephone_call_is_one_utterance(real_speech):
    call, turns, start = np.stack([noise(90, 3e-4, seed) for seed in (0, 1)], axis=1), [], RATE
    for number, wave in enumerate(real_speech):
        call[start : start + len(wave), number % 2] += 0.2 * wave.numpy()
        turns.append((number % 2, start / RATE, (start + len(wave)) / RATE))
        start += len(wave) - RATE // 5
    narrow = Recording((soxr.resample(call, RATE, 8_000), 8_000))
    found = spans(find_utterances(narrow.stream(mixed=False)))
    assert len(found) == len(turns)
    np.testing.assert_allclose(found, turns, atol=0.5)


@pytest.mark.parametrize(
    ("other", "channel"),
    [
        (lambda wave: wave, 0),
        (np.negative, 0),
        (lambda wave: np.roll(wave, 800) / 2, 0),
        (lambda wave: 20 * wave, 1),
    ],
    ids=["same", "inverted", "echo", "source"],
)
def test_channels_of_one_sound_count_as_one(other, channel):
    wave = np.concatenate([np.zeros(RATE), sound(2), np.zeros(2 * RATE), sound(1, 1), np.zeros(RATE)]) / 20
    stereo = np.stack([wave, other(wave)], axis=1).astype(np.float32)
    found = spans(find_utterances([stereo], any_sound=True))
    np.testing.assert_allclose(found, [(channel, 1, 3), (channel, 5, 6)], atol=0.2)


def test_utterances_depend_neither_on_the_pieces_nor_on_memory():
    turn = np.concatenate([sound(2), noise(1, 1e-4)])[:, None]
    whole = np.tile(turn, (9, 1))
    expected = spans(find_utterances([whole], any_sound=True))
    assert (
        len(expected) == 9 and spans(find_utterances(np.array_split(whole, 77), any_sound=True)) == expected
    )

    def peak(turns):
        tracemalloc.start()
        assert sum(1 for _ in find_utterances((turn for _ in range(turns)), any_sound=True)) == turns
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(200) < 1.5 * peak(20)


def test_endless_sound_is_cut_into_utterances_that_lose_nothing():
    found = spans(find_utterances([np.tile(sound(5), 12)[:, None]], any_sound=True))
    assert max(end - start for _, start, end in found) < 21
    assert sum(end - start for _, start, end in found) == pytest.approx(60, abs=1)


def test_opposite_channels_do_not_cancel_and_others_are_averaged():
    one, other = sound(1), sound(1, seed=1)
    np.testing.assert_array_equal(Recording((np.stack([one, -one]), RATE)).read().samples, one)
    np.testing.assert_array_equal(Recording((np.stack([one, other]), RATE)).read().samples, (one + other) / 2)
