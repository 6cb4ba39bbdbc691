"""Bytes, file objects, pipes and manifests give what the same sound gives as a file."""

import io
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from support import ROOT, as_table, encode, probabilities, ser_command, write_manifest

import ser
from ser.audio.live import LiveStream
from ser.audio.recording import Recording
from ser.audio.utterances import find_utterances
from ser.data import Manifest
from ser.data.demo import MANNERS, voice
from ser.inference.answers import Division

RATE = 16_000
PATIENCE = 30


@pytest.fixture(scope="module")
def model(trained):
    return ser.load(trained)


def call(*starts, seconds=9):
    """A channel with 1.5 s of a voice at each of `starts`."""
    wave = np.random.default_rng(0).normal(0, 1e-4, seconds * RATE)
    for start in starts:
        own = voice(MANNERS["neutral"], 100, 1.5, np.random.default_rng(round(10 * start)))
        wave[round(start * RATE) :][: len(own)] += own
    return wave


def as_wav(wave, rate=RATE, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), wave, rate, subtype, format="WAV")
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a"])
def test_bytes_and_file_objects_are_read_as_files_and_leave_nothing(model, tmp_path, monkeypatch, suffix):
    codec = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "m4a": "aac"}[suffix]
    path = encode(tmp_path / f"a.{suffix}", call(0.2, seconds=2), RATE, codec)
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    with path.open("rb") as file:
        table = model.predict([path, path.read_bytes(), io.BytesIO(path.read_bytes()), file, b"", b"words"])
    assert list(table["path"]) == [str(path), "<bytes 1>", "<file 2>", str(path), "<bytes 4>", "<bytes 5>"]
    assert (probabilities(table)[:4] == probabilities(table)[0]).all()
    assert list(table["error"][4:]) == ["<bytes 4> is empty", "<bytes 5> cannot be decoded as audio"]
    assert (probabilities(model.predict(path.read_bytes())) == probabilities(table)[0]).all()
    assert not list(spool.iterdir())


def test_a_generator_of_arrays_is_not_held_whole(model):
    made = []

    def arrays():
        for _ in range(8 * torch.get_num_threads() + 8):
            made.append(weakref.ref(wave := call(seconds=1) * 100))
            assert sum(each() is not None for each in made) <= 4 * torch.get_num_threads() + 4
            yield wave, RATE

    assert len(model.predict(arrays())) == len(made)


def test_a_file_object_is_read_from_its_start(model):
    (file := io.BytesIO()).write(content := as_wav(call(0.2, seconds=2)))
    assert (probabilities(model.predict(file)) == probabilities(model.predict(content))).all()


def test_a_table_a_closed_file_and_one_open_as_text_are_refused(model, voices):
    with pytest.raises(ser.UserError, match="column of paths"):
        model.predict(voices)
    with open(voices["path"][0]) as file, pytest.raises(ser.UserError, match="'rb'"):  # noqa: PTH123
        model.predict(file)
    (file := io.BytesIO()).close()
    with pytest.raises(ser.UserError, match="closed"):
        model.predict(file)


@pytest.mark.filterwarnings("ignore:This model was trained on wide-band")
@pytest.mark.parametrize(("rate", "subtype"), [(8_000, "PCM_16"), (48_000, "PCM_16"), (16_000, "FLOAT")])
def test_a_live_row_comes_within_a_second_of_its_utterance(model, rate, subtype):
    """Each row is awaited while the pipe holds only that second more, and stays open."""
    wave = np.interp(np.arange(9 * rate) / rate, np.arange(9 * RATE) / RATE, call(0.3, 3.3, 6.3))
    content = as_wav(wave, rate, subtype)
    expected = model.predict(content, utterances=True, any_sound=True)
    reading, writing = os.pipe()
    answers, sent = (
        model.answers(Recording(LiveStream(reading)), Division(utterances=True, any_sound=True)),
        0,
    )
    with ThreadPoolExecutor(1) as pool, os.fdopen(writing, "wb", buffering=0) as pipe:
        assert len(expected) == 3
        for row, scores in zip(expected.itertuples(), probabilities(expected), strict=True):
            sent += pipe.write(content[sent : int((row.end + 1) / 9 * len(content))])
            answer = pool.submit(next, answers).result(PATIENCE)
            assert (answer.path, answer.start, answer.end) == ("<stdin>", row.start, row.end)
            np.testing.assert_allclose(answer.values, scores, atol=1e-4)
    assert not list(answers)


def test_a_live_channel_does_not_wait_for_the_other():
    both = np.stack([call(0.5, 2, 3.5, 5), np.roll(call(0.1), 2 * RATE)], axis=1).astype(np.float32)
    later, live = ([each[:3] for each in find_utterances([both], True, is_live)] for is_live in (False, True))
    assert [channel for _, _, channel in later] == [0, 1]
    assert live == later[::-1]


def test_standard_input_is_a_clip_or_a_stream(trained, model, tmp_path):
    def piped(content, *options):
        command = [sys.executable, "-m", "ser", "predict", trained, "-", *options]
        return subprocess.run(command, input=content, capture_output=True, cwd=ROOT, timeout=PATIENCE)

    content = as_wav(call(0.3, 3.3))
    unknown_length = content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:]
    whole = as_table(piped(unknown_length).stdout.decode())
    np.testing.assert_allclose(probabilities(whole), probabilities(model.predict(content)), atol=1e-4)
    assert piped(unknown_length, "--utterances", "-o", tmp_path / "rows.csv").returncode == 0
    rows = as_table((tmp_path / "rows.csv").read_text())
    assert list(rows["start"]) == list(model.predict(content, utterances=True)["start"])
    assert b"replaces no file" in piped(content, "--utterances", "-o", tmp_path / "rows.csv").stderr
    refused = piped(b"no sound " * 999, "--utterances", "-o", tmp_path / "none.csv")
    assert refused.returncode == 1 and b"-f wav -" in refused.stderr and not (tmp_path / "none.csv").exists()


@pytest.mark.filterwarnings("error")
def test_a_stream_needs_a_format_without_seeking(model, tmp_path):
    def answers(name, codec):
        with encode(tmp_path / name, call(0.3, 3.3, 6.3, seconds=30), RATE, codec).open("rb") as file:
            return list(model.answers(Recording(LiveStream(file.fileno())), Division(utterances=True)))

    assert [each.error for each in answers("a.flac", "flac")] == [None] * 3
    assert "Send WAV" in answers("a.m4a", "aac")[0].error


def test_an_interrupt_ends_a_stream_after_the_sound_that_has_come(trained):
    command = [sys.executable, "-m", "ser", "predict", trained, "-", "--utterances"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as process:
        process.stdin.write(as_wav(call(0.3, 3.3, 7.4)))  # the last has no pause after it
        process.stdin.flush()
        header = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
        assert len(as_table((header + process.stdout.read()).decode())) == 3


@pytest.fixture
def segments(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.stack([call(0.5), call(4)], axis=1), RATE)
    return tmp_path / "segments.csv"


def test_a_manifest_needs_no_labels_and_keeps_its_order(trained, model, segments):
    rows = ["call.wav;right;3,5;6;any", "gone.wav;;;;", "call.wav;0;0;2,5;", "call.wav;0;20;21;"]
    segments.write_text("\r\n".join(["Path;Channel;Start;End;split", *rows]), "utf-8-sig")
    outcome = ser_command("predict", trained, segments)
    table, wave = outcome.table(), soundfile.read(segments.with_name("call.wav"))[0]
    cut = model.predict([(wave[56_000:96_000, 1], RATE), (wave[:40_000, 0], RATE)])
    np.testing.assert_allclose(probabilities(table)[[0, 2]], probabilities(cut), atol=1e-6)
    assert outcome.status == 1 and list(table["channel"]) == ["1", "", "0", "0"]
    assert "does not exist" in table["error"][1] and "no audio from 20 s" in table["error"][3]
    assert "(channel 0, start 20, end 21)" in outcome.err
    ser_command("predict", trained, segments, "--channel", "right").refused("other channels", "channel:null")
    pd.testing.assert_series_equal(model.predict(segments)["end"], table["end"])
    assert list(model.embed(segments).columns[:4]) == ["path", "channel", "start", "end"]


def test_predicting_a_manifest_leaves_it_fit_for_training(model, voices, tmp_path):
    manifest = Manifest(str(write_manifest(tmp_path / "clips.csv", voices[:2])))
    model.predict(manifest)
    assert list(manifest.clips().table["label"]) == list(voices["label"][:2])


def test_utterances_of_a_segment_have_the_files_times(trained, model, segments):
    segments.write_text("File,start,channel\ncall.wav,3.2,1\n")
    ser_command("predict", trained, segments).refused("File,start,channel", "data.columns={path:File}")
    table = ser_command("predict", trained, segments, "data.columns={path:File}", "--utterances").table()
    whole = model.predict(segments.with_name("call.wav"), utterances=True)
    assert list(table["channel"]) == ["1"]
    assert table["start"][0] == pytest.approx(whole["start"][1], abs=0.04)
    ser_command("predict", trained, segments, "data.emotions=[a]").refused("data.columns, data.root")


def test_predictions_replace_only_predictions(trained, voices, tmp_path):
    clip, output = voices["path"][0], tmp_path / "new" / "rows.csv"
    for options in ([], ["--timeline"], []):
        assert ser_command("predict", trained, clip, "-o", output, *options).succeeded().out == f"{output}\n"
    assert output.read_text() == ser_command("predict", trained / "model.safetensors", clip).out
    earlier = output.read_text()
    ser_command("predict", trained, "typo.wav", "-o", output).refused("does not exist", "is not written")
    assert output.read_text() == earlier
    ser_command("predict", trained, "typo.wav", "-o", output, clip)
    assert list(as_table(output.read_text())["path"]) == ["typo.wav", clip]
    output.write_text(mine := "path,label\na.wav,calm\n")
    ser_command("predict", trained, clip, "-o", output).refused("did not write it")
    assert output.read_text() == mine
    ser_command("predict", trained, clip, "-o", clip).refused(".csv")
    ser_command("predict", tmp_path, clip).refused("run that again", "finished run's folder", "ready")
