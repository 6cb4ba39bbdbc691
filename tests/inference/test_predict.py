"""Applying a saved model: predict, timeline, evaluate, info, calibration and the model file."""

import json
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import soundfile
import soxr
import torch
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import SIMPLE, encode, probabilities, results_of, ser_command, train_on, write_manifest

import ser
from ser.audio.recording import Recording
from ser.data.demo import MANNERS, voice
from ser.estimators import FeatureTransformer, GammaClassifier
from ser.evaluation.calibration import fit_temperature
from ser.inference.model import Model


@pytest.fixture(scope="module")
def path(trained):
    return trained / "model.safetensors"


@pytest.fixture(scope="module")
def model(path):
    return ser.load(path)


def speak(label, seconds, seed=0):
    return voice(MANNERS[label], 115, seconds, np.random.default_rng(seed))


def test_a_bad_file_costs_only_its_row(path, voices_folder, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "nothing").mkdir()
    good = voices_folder / "sadness" / "voice1_0.wav"
    inputs = [
        tmp_path / "empty.wav",
        good,
        tmp_path / "absent.wav",
        tmp_path / "nothing",
        voices_folder / "anger",
    ]
    table = ser_command("predict", path, *inputs).refused("empty.wav").table()
    assert list(table) == ["path", "prediction", "p_anger", "p_happiness", "p_neutral", "p_sadness", "error"]
    assert list(table["path"][:4]) == list(map(str, inputs[:4])) and len(table) == 20
    assert list(table["prediction"][:5]) == ["", "sadness", "", "", "anger"]
    assert list(table["error"] != "") == [True, False, True, True] + [False] * 16
    in_python = ser.load(path).predict(inputs)
    assert list(in_python) == list(table)
    np.testing.assert_allclose(probabilities(in_python), probabilities(table))


def test_an_array_needs_its_rate(model):
    for inputs in (speak("anger", 1), [speak("anger", 1)]):
        with pytest.raises(ser.UserError, match="sample rate"):
            model.predict(inputs)
    assert list(model.predict((speak("anger", 1), 16_000))["prediction"]) == ["anger"]
    assert "sample rate of 16 Hz" in model.predict([(speak("anger", 1), 16)])["error"][0]
    assert model.predict([]).empty


@pytest.mark.parametrize("label", MANNERS)
def test_lossless_copies_give_the_same_emotion(model, label, tmp_path):
    wave = speak(label, 1.4)
    soundfile.write(tmp_path / "a.flac", soxr.resample(wave, 16_000, 44_100), 44_100, "PCM_24")
    soundfile.write(tmp_path / "b.aiff", np.stack([soxr.resample(wave, 16_000, 96_000)] * 2, axis=1), 96_000)
    encode(tmp_path / "c.m4a", soxr.resample(wave, 16_000, 48_000), 48_000, "alac")
    assert list(model.predict([(wave, 16_000), tmp_path])["prediction"]) == [label] * 4


def test_telephone_audio_is_pointed_out_to_a_wide_band_model(path, model, voices, tmp_path):
    phoned = [tmp_path / f"{number}.wav" for number in range(len(voices))]
    for source, target in zip(voices["path"], phoned, strict=True):
        soundfile.write(target, soxr.resample(soundfile.read(source)[0], 16_000, 8_000), 8_000, "ULAW")
    assert "telephone-band" in ser_command("predict", path, phoned[0]).succeeded().err
    assert ser_command("predict", path, *voices["path"][::9]).succeeded().err == ""
    with pytest.warns(UserWarning, match="telephone-band"):
        model.predict((soxr.resample(soundfile.read(phoned[0])[0], 8_000, 48_000), 48_000))
    train_on(voices.assign(path=phoned), tmp_path / "run", *SIMPLE).succeeded()
    narrow = tmp_path / "run" / "model.safetensors"
    assert ser_command("predict", narrow, phoned[0]).succeeded().err == ""
    assert "trained on telephone-band" in ser_command("predict", narrow, voices["path"][0]).succeeded().err
    train_on(voices, tmp_path / "both", *SIMPLE, "augment=[telephone]").succeeded()
    both = tmp_path / "both" / "model.safetensors"
    assert ser_command("predict", both, phoned[0], voices["path"][0]).succeeded().err == ""


def test_a_timeline_names_no_emotion_for_silence(path, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.003, 24_000)
    hum = hiss / 9 + 0.05 * np.sin(np.arange(24_000) * 2 * np.pi * 250 / 16_000)
    talk = np.concatenate([speak("anger", 1.5), np.zeros(24_000), hiss, hum, speak("sadness", 1.7)])
    soundfile.write(tmp_path / "talk.flac", soxr.resample(talk, 16_000, 48_000), 48_000)
    table = (
        ser_command("predict", path, tmp_path / "talk.flac", "--timeline", "--window", 1.5)
        .succeeded()
        .table()
    )
    assert list(table["prediction"]) == ["anger", "", "", "", "sadness"]
    assert list(table["start"]) == [0, 1.5, 3, 4.5, 6] and list(table["end"]) == [1.5, 3, 4.5, 6, 7.7]
    ser_command("predict", path, tmp_path, "--timeline", "--hop", 0).refused("hop")


def test_a_recording_of_any_length_gets_one_row(model):
    wave = np.concatenate([np.zeros(120 * 16_000), *(speak("sadness", 3, seed) for seed in range(3))])
    table = model.predict([(wave, 16_000), (np.zeros(121 * 16_000), 16_000)])
    assert table["prediction"][0] == "sadness" and probabilities(table)[0].sum() == pytest.approx(1)
    assert "no speech" in table["error"][1]


def test_memory_does_not_grow_with_the_files(model, voices):
    def peak(count):
        tracemalloc.start()
        assert sum(1 for _ in model.answers(voices["path"][0] for _ in range(count))) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(150) < peak(15) + 30 * Path(voices["path"][0]).stat().st_size * 2


@pytest.mark.parametrize("command", ["predict", "info"])
def test_applying_a_model_imports_no_training_library(command, path, voices):
    arguments, also = ([voices["path"][0]], "") if command == "predict" else ([], "'torch'")
    script = (
        "import sys; from ser.cli import main; status = main(sys.argv[1:]);"
        f"heavy = {{'pytorch_lightning', 'hydra', 'wandb', 'sklearn', 'pandas', 'transformers', {also}}};"
        "heavy &= set(sys.modules);"
        "sys.exit(status or str(heavy or '') or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, command, path, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_evaluate_says_which_clips_were_trained_on(path, voices, voices_folder, tmp_path):
    new = voices[::16].assign(path=[f"{label}.wav" for label in MANNERS], label=["anger"] * 2 + ["sad"] * 2)
    for label in MANNERS:
        soundfile.write(tmp_path / f"{label}.wav", speak(label, 1.4), 16_000)
    manifest = write_manifest(tmp_path / "new.csv", new)
    ser_command("evaluate", path, manifest).refused("sad", "data.label_map")
    scores = json.loads(ser_command("evaluate", path, manifest, "data.label_map={sad:sadness}", "--json").out)
    assert (scores["uar"], scores["trained_on"], scores["notes"]) == (0.5, 0, [])
    assert "trained on 64 of these 64" in ser_command("evaluate", path, voices_folder).succeeded().out


def test_evaluate_reads_a_clip_once_and_labels_only_those_that_it_scores(path, voices, tmp_path, monkeypatch):
    calls = Counter()

    def counted(function):
        def call(*arguments):
            with lock:
                calls[function.__name__] += 1
            return function(*arguments)

        return call

    def evaluate(*settings):
        calls.clear()
        return json.loads(ser_command("evaluate", path, manifest, *settings, "--json").succeeded().out)

    lock, manifest = threading.Lock(), write_manifest(tmp_path / "clips.csv", voices[::4])
    monkeypatch.setattr(Recording, "read", counted(Recording.read))
    monkeypatch.setattr(Model, "hear", counted(Model.hear))
    assert evaluate()["clips"] == calls["read"] == calls["hear"] == 16
    assert 0 < evaluate("data.max_seconds=1.3")["clips"] == calls["hear"] < 16
    assert evaluate("data.sample={anger:2,sadness:1}")["clips"] == calls["hear"] == 3


def test_check_says_what_a_run_records(voices, tmp_path):
    table = pd.concat([voices, voices[:16].assign(label="sadness", speaker="voice4")])
    manifest, protocol = write_manifest(tmp_path / "clips.csv", table), "protocol=holdout"
    checked = ser_command("check", manifest, protocol).succeeded().out
    train_on(table, tmp_path / "run", *SIMPLE, protocol).succeeded()
    results = results_of(tmp_path / "run")
    assert checked.endswith(
        "\n".join([*results["data"]["notes"], f"Protocol: {results['protocol']['description']}\n"])
    )


def test_info(path):
    out = ser_command("info", path).succeeded().out
    assert all(
        word in out for word in ("anger (16 clips)", "stm_wide", "4 speakers", "UAR", "unseen speakers")
    )


def test_calibration_recovers_the_true_temperature():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 5, generator=generator, dtype=torch.float64)
    labels = torch.multinomial(logits.softmax(dim=1), 1, generator=generator)[:, 0]
    assert fit_temperature(7 * logits, labels) == pytest.approx(7, rel=0.05)


def test_a_model_of_noise_is_not_confident(voices, tmp_path):
    shuffled = voices.assign(label=np.random.default_rng(0).permutation(voices["label"]))
    train_on(shuffled, tmp_path / "run", *SIMPLE).succeeded()
    new = [(speak(label, 1.3), 16_000) for label in MANNERS]
    assert (
        probabilities(ser.load(tmp_path / "run" / "model.safetensors").predict(new)).max(axis=1).mean() < 0.45
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:-99], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: content[:-9_999] + bytes([content[-9_999] ^ 1]) + content[-9_998:], "checksum"),
        (lambda content: content.replace(b"anger", b"angst"), "checksum"),
        (lambda content: content.replace(b'"format_version":"3"', b'"format_version":"4"'), "Upgrade"),
        (lambda content: safetensors.torch.save({"weight": torch.ones(1)}), "not a model of ser"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(path, tmp_path, spoil, cause):
    (tmp_path / "model").write_bytes(spoil(path.read_bytes()))
    ser_command("predict", tmp_path / "model", "a.wav").refused(tmp_path / "model", cause)


def test_the_gamma_classifier_is_a_scikit_learn_estimator():
    for ecoc in (True, False):
        check_estimator(GammaClassifier(ecoc=ecoc), on_skip=None)


def test_the_estimators_make_a_pipeline(voices):
    assert FeatureTransformer().transform(voices["path"][:2]).shape == (2, 97 * 8 + 2)
    pipeline = make_pipeline(FeatureTransformer(), GammaClassifier())
    scores = cross_val_score(
        pipeline, voices["path"], voices["label"], groups=voices["speaker"], cv=GroupKFold(2)
    )
    assert scores.mean() > 0.5


def test_the_transformer_takes_a_column_and_gives_a_table(voices):
    columns = make_column_transformer((FeatureTransformer(), ["path"])).set_output(transform="pandas")
    table = columns.fit_transform(voices[5:8])
    assert list(table.index) == [5, 6, 7]
    np.testing.assert_array_equal(table, FeatureTransformer().transform(voices["path"][5:8]))
