"""Leaks under default settings: unnamed speakers, changed copies, and labels given away."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from scipy import signal
from support import SIMPLE, encode, predictions_of, results_of, ser_command, train_on, write_manifest

from ser.data.demo import MANNERS, voice
from ser.data.shortcuts import shortcuts

SPEAKERS = 5


@pytest.fixture(scope="module")
def unnamed(tmp_path_factory):
    """<label>/<number>_<speaker>.wav. Each speaker has a microphone of their own."""
    root, random = tmp_path_factory.mktemp("unnamed"), np.random.default_rng(0)
    microphones = random.normal(size=(SPEAKERS, 24))
    for number in range(12 * SPEAKERS):
        speaker, label = number // 12, ["neutral", "sadness"][number % 2]
        wave = voice(MANNERS[label], 100 + 20 * speaker, random.uniform(1, 1.5), random)
        wave = signal.lfilter(microphones[speaker], 1, wave)
        (root / label).mkdir(exist_ok=True)
        soundfile.write(root / label / f"{number:04}_S{speaker}.wav", wave / abs(wave).max() / 2, 16_000)
    return root


@pytest.mark.parametrize("settings", [[], ["protocol=holdout"], ["data.speaker_pattern=([^/_]+)_[^/]*$"]])
def test_unnamed_voices_stay_on_one_side_and_the_suggested_pattern_names_them(unnamed, tmp_path, settings):
    command = ["train", "data=folder", f"data.root={unnamed}", *SIMPLE, *settings]
    outcome = ser_command(*command, f"output_dir={tmp_path}").succeeded()
    protocol, rows = results_of(tmp_path)["protocol"], predictions_of(tmp_path)
    assert protocol["speakers_estimated"] and "speakers are estimated" in protocol["description"]
    assert ("name clips, not people" in outcome.err) == ("pattern" in str(settings))
    assert set(rows.groupby(["fold", rows["path"].str[-5]]).size()) == {12}
    fix = shlex.split(re.search(r"If so, set (.*)", outcome.err)[1])
    assert "each speaker left out; unseen speakers" in ser_command("check", unnamed, *fix).out


def test_changed_copies_stay_in_their_originals_fold(voices, tmp_path):
    originals, copies = voices[::2].assign(take=range(32)), []
    for number, path in enumerate(originals["path"]):
        wave, target = soundfile.read(path)[0], tmp_path / f"{number}{['.mp3', '.wav'][number % 2]}"
        if number % 2:
            soundfile.write(target, soxr.resample(np.pad(wave / 4, 3_000), 16_000, 22_050), 22_050)
        else:
            encode(target, wave, 16_000, "libmp3lame")
        copies.append(str(target))
    table = pd.concat([originals, originals.assign(path=copies)])
    train_on(
        table[["path", "label"]], tmp_path / "run", *SIMPLE, "protocol=kfold", "protocol.folds=4"
    ).succeeded()
    folds = predictions_of(tmp_path / "run")["fold"].groupby(table["take"].to_numpy())
    assert set(folds.nunique()) == {1} and folds.first().nunique() == 4


@pytest.mark.parametrize(
    ("column", "values", "word"),
    [
        ("seconds", (2.9, 3.0), "length"),
        ("rate", (16_000, 44_100), "sample rate"),
        ("level", (-20, -26), "level"),
    ],
)
def test_a_measure_that_alone_gives_the_label_is_named(column, values, word):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"copy_of": range(60), "label": ["happy", "neutral"] * 30, "rate": 16_000})
    table = table.assign(seconds=random.uniform(1, 4, 60), level=random.normal(-24, 3, 60))
    assert shortcuts(table) == []
    (note,) = shortcuts(table.assign(**{column: values * 30}))
    assert f"The {word} gives the label away" in note and "happy" in note


def test_the_check_reads_those_measures_and_names_an_untrained_label(voices, tmp_path):
    table = voices.assign(
        split=np.where(voices["label"].eq("sadness") | voices["speaker"].eq("voice0"), "test", "train")
    )
    out = ser_command("check", write_manifest(tmp_path / "clips.csv", table)).succeeded().out
    assert "The level gives the label away" in out and "The length" not in out
    assert "The label sadness has no training clips, so 16 test clips" in out


def test_speakers_are_estimated_when_a_sample_leaves_them_one_clip_each(voices, tmp_path):
    manifest = write_manifest(
        tmp_path / "clips.csv", voices.assign(speaker=[f"s{n % 32}" for n in range(64)])
    )
    out = ser_command("check", manifest, "data.sample={anger:8,happiness:8}").succeeded().out
    assert "name clips, not people" in out
