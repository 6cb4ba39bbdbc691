"""What a model answers for sound without speech, for calls, and for copies of its training clips."""

import json
import shutil

import av
import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from support import QUICK, SIMPLE, encode, results_of, ser_command, train_on, write_manifest

import ser
from ser.data.corpora import CORPORA
from ser.inference import modelfile

RATE = 16_000
HISS = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)


@pytest.fixture(scope="module")
def berlin(corpora):
    table = CORPORA["berlin"](str(corpora / "berlin")).clips().table
    return table[table["label"].isin(["anger", "sadness"])].groupby(["speaker", "label"]).head(3)


@pytest.fixture(scope="module")
def of_speech(berlin, tmp_path_factory):
    """The default method on real speech."""
    folder = tmp_path_factory.mktemp("speech") / "run"
    table = berlin[["path", "label", "speaker"]]
    train_on(
        table, folder, *QUICK, "protocol=holdout", "robustness=true", "distortion.mp3.kilobits=24"
    ).succeeded()
    return folder / "model.safetensors"


@pytest.fixture(scope="module")
def of_bursts(tmp_path_factory):
    """Two kinds of chirp, from a manifest, so that nothing marks them as synthetic."""
    folder, rows = tmp_path_factory.mktemp("bursts"), []
    for number in range(24):
        time = np.arange(8_000 + 100 * number) / RATE
        pitch = [700, 2_000][number % 2] * (1 + number / 200)
        wave = np.sin(2 * np.pi * pitch * time * (1 + time)) * np.hanning(len(time)) / 2
        soundfile.write(folder / f"{number}.wav", wave + HISS[: len(time)] / 100, RATE)
        rows.append((f"{number}.wav", ["low", "high"][number % 2], f"s{number // 6}"))
    train_on(pd.DataFrame(rows, columns=["path", "label", "speaker"]), folder / "run", *SIMPLE).succeeded()
    return folder / "run" / "model.safetensors"


def as_version_1(source, target, monkeypatch, contents=None):
    pipeline, info, clips = modelfile.read(source)
    info = {key: value for key, value in info.items() if key not in ("needs_speech", "telephone_band")}
    with monkeypatch.context() as patch:
        patch.setattr(modelfile, "FORMAT_VERSION", 1)
        target.write_bytes(
            modelfile.to_bytes(pipeline, info, modelfile.TrainingClips(contents or clips.contents, []))
        )
    return target


@pytest.mark.corpus
def test_sound_without_speech_gets_a_row_that_says_so(of_speech, berlin, tmp_path):
    for name, wave in {"hiss": HISS, "scrap": HISS[:10], "long": np.tile(HISS, 45)}.items():
        soundfile.write(tmp_path / f"{name}.wav", wave, RATE)
    outcome = ser_command("predict", of_speech, tmp_path, berlin["path"].iloc[0]).refused("--any-sound")
    assert [error.endswith("holds no speech") for error in outcome.table()["error"]] == [True] * 3 + [False]
    assert list(outcome.table()["prediction"] != "") == [False] * 3 + [True]
    assert ser.load(of_speech).predict(tmp_path / "hiss.wav", any_sound=True)["prediction"].notna().all()


@pytest.mark.corpus
def test_the_default_method_holds_up_and_its_report_says_how_well(of_speech):
    results = results_of(of_speech.parent)
    assert results["method"] == "auditory" and len(results["robustness"]) == 8
    assert min(each["uar"] for each in results["robustness"].values()) > 0.9
    assert "Under distortions" in (of_speech.parent / "report.html").read_text("utf-8")


@pytest.mark.corpus
def test_a_call_gets_a_row_for_each_utterance_and_no_band_warning(of_speech, berlin, tmp_path):
    turns = berlin.groupby("label").head(1)
    first, second = (np.pad(soundfile.read(path)[0], RATE) for path in turns["path"])
    call = np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))], axis=1)
    soundfile.write(path := tmp_path / "call.wav", soxr.resample(call, RATE, 8_000), 8_000, "ULAW")
    outcome = ser_command("predict", of_speech, path, "--utterances").succeeded()
    table = outcome.table()
    assert list(table)[:5] == ["path", "channel", "start", "end", "prediction"] and outcome.err == ""
    assert list(table["prediction"]) == list(turns["label"]) and list(table["channel"]) == ["0", "1"]
    right = ser.load(of_speech).predict(path, utterances=True, channel="right")
    assert right[["channel", "prediction"]].to_numpy().tolist() == [[1, turns["label"].iloc[1]]]


@pytest.mark.corpus
def test_evaluate_recognises_a_changed_copy_of_a_training_clip(of_speech, berlin, tmp_path):
    tested = set(pd.read_csv(of_speech.parent / "predictions.csv")["path"])
    clips = pd.concat([berlin[~berlin["path"].isin(tested)][:8], berlin[berlin["path"].isin(tested)][:4]])
    paths = [
        encode(tmp_path / f"{number}.mp3", np.pad(soundfile.read(path)[0] / 3, 5_000), RATE, "libmp3lame")
        for number, path in enumerate(clips["path"])
    ]
    manifest = write_manifest(tmp_path / "copies.csv", clips[["label"]].assign(path=paths))
    assert json.loads(ser_command("evaluate", of_speech, manifest, "--json").out)["trained_on"] == 8


def test_a_model_of_other_sounds_takes_them_and_version_1_needs_to_be_told(of_bursts, tmp_path, monkeypatch):
    burst = of_bursts.parents[1] / "1.wav"
    assert ser_command("predict", of_bursts, burst).succeeded().table()["prediction"][0] == "high"
    assert "any sound" in ser_command("info", of_bursts).out
    old = as_version_1(of_bursts, tmp_path / "old", monkeypatch)
    ser_command("predict", old, burst).refused("holds no speech", "--any-sound")
    assert ser_command("predict", old, burst, "--any-sound").succeeded().table()["prediction"][0] == "high"


def test_version_1_recognises_its_mp3_and_stereo_files(of_bursts, tmp_path, monkeypatch):
    from ser.audio.recording import Sound

    wave = soundfile.read(of_bursts.parents[1] / "0.wav", dtype="float32")[0]
    (folder := tmp_path / "clips" / "low").mkdir(parents=True)
    soundfile.write(folder / "a.mp3", wave, RATE)
    for name, gain in {"b": 0.5, "c": -0.5}.items():
        soundfile.write(folder / f"{name}.wav", np.stack([wave[::-1], gain * wave[::-1]], axis=1), RATE)
    # Version 1 hashed the plain mean of the channels, and read MP3 with FFmpeg.
    means = [soundfile.read(path, dtype="float32")[0].mean(axis=1) for path in folder.glob("*.wav")]
    with av.open(folder / "a.mp3") as container:
        means.append(np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)]))
    old = as_version_1(of_bursts, tmp_path / "old", monkeypatch, {Sound(m, RATE).content for m in means})
    for name in ("a.mp3", "b.wav", "c.wav"):
        (own := tmp_path / name / "low").mkdir(parents=True)
        shutil.copy(folder / name, own)
        assert json.loads(ser_command("evaluate", old, own.parent, "--json").out)["trained_on"] == 1
