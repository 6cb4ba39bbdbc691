"""The models that come with ser, and limiting any model's labels. A stand-in spares the download."""

import json
import shutil

import numpy as np
import pytest
from encoders import stand_in_for_ready
from support import QUICK, probabilities, ser_command, train_on, write_manifest

import ser
from ser.cli.config import compose
from ser.cli.methods import build_method
from ser.data.corpora import CORPORA
from ser.inference.ready import READY
from ser.parts.description import describe

LABELS = ["anger", "disgust", "fear", "happiness", "neutral", "sadness"]


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    stand_in_for_ready(tmp_path_factory.getbasetemp() / "stand_in", monkeypatch)


def test_both_are_under_five_megabytes_together():
    assert sum(path.stat().st_size for path in READY.values()) < 5e6


@pytest.mark.parametrize("name", READY)
def test_it_opens_offline_and_knows_all_clips_of_its_corpora(name):
    model, shown = ser.load(name), ser_command("info", name).succeeded().out
    assert model.labels == list(model.info["alerts"]) == LABELS and model.info["needs_speech"]
    assert min(map(len, model.trained_on)) > 7_900
    assert all(words in shown for words in ("CREMA-D", "CC BY 4.0", "tested on the other", "5% false alarms"))


def test_adapt_shares_the_cached_features_of_best():
    adapt, best = (build_method(compose([f"method={name}"])) for name in ("adapt", "best"))
    assert describe(adapt.features) == describe(best.features)
    assert describe(adapt.trunk.trunk) == describe(best.trunk)


@pytest.mark.parametrize("data", ["data=berlin", "data=cremad", "data=emobox data.corpus=emodb"])
def test_adapt_refuses_its_corpora_before_it_looks_for_them(data, tmp_path):
    (tmp_path / "emodb" / "fold_1").mkdir(parents=True)
    lists = [f"data.lists={tmp_path}"] * ("emobox" in data)
    ser_command("train", "method=adapt", *data.split(), *lists, *QUICK).refused(
        "ready learned from", "method=best"
    )


@pytest.mark.corpus
def test_adapt_refuses_their_clips_under_any_name(corpora, tmp_path):
    table = CORPORA["berlin"](str(corpora / "berlin")).clips().table[["path", "label", "speaker"]][::10]
    train_on(table, tmp_path / "run", *QUICK, "method=adapt", "method.start=ready-small").refused(
        "from 54 of"
    )


def test_a_file_of_that_name_wins_and_a_folder_of_clips_does_not(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ready-small").mkdir()
    shutil.copy(trained / "model.safetensors", "ready")
    assert [ser.load(name).info["method"] for name in READY] == ["stm_wide", "ready-small"]
    ser_command("predict", "a.wav", "ready-small").refused("ser predict ready-small a.wav")


def test_labels_limit_the_choice(trained, voices):
    clips, model = list(voices["path"][::8]), ser.load(trained)
    whole = model.predict(clips)[["p_anger", "p_neutral"]].to_numpy()
    table = ser_command("predict", trained, *clips, "--labels", "Neutral, angry").succeeded().table()
    np.testing.assert_allclose(probabilities(table), whole / whole.sum(axis=1, keepdims=True))
    assert set(table["prediction"]) == {"anger", "neutral"}
    assert list(model.predict(clips, labels=["anger", "neutral"])["prediction"]) == list(table["prediction"])
    assert len(model.labels) == 4
    ser_command("predict", trained, *clips, "--labels", "anger,calm").refused("'calm'", "sadness")
    ser_command("predict", trained, *clips, "--labels", "anger", "sadness").refused("at least two", "commas")


def evaluated(model, table, folder, *options):
    return ser_command("evaluate", model, write_manifest(folder / "clips.csv", table), "--json", *options)


def test_ready_is_scored_on_the_shared_labels_as_the_user_spelt_them(stand_in, voices, tmp_path):
    spelt = {"anger": "Angry", "happiness": "excited", "neutral": "calm", "sadness": "sad"}
    scores = json.loads(evaluated("ready", voices.assign(label=voices["label"].map(spelt)), tmp_path).out)
    own = voices[voices["label"].isin(["anger", "sadness"])]
    said = ser.load("ready").predict(own["path"], labels="anger,sadness")["prediction"]
    assert list(scores["classes"]) == ["Angry", "sad"] and scores["clips"] == 32
    assert scores["accuracy"] == pytest.approx((said.to_numpy() == own["label"].to_numpy()).mean())
    assert (
        "calm (16 clips), excited (16 clips)" in scores["notes"][0]
        and "happiness, neutral" in scores["notes"][1]
    )


def test_one_shared_label_leaves_the_whole_choice(stand_in, voices, tmp_path):
    scores = json.loads(evaluated("ready", voices.assign(label="angry"), tmp_path).succeeded().out)
    assert scores["accuracy"] < 0.5


def test_no_shared_label_and_two_spellings_are_refused(stand_in, voices, tmp_path):
    evaluated("ready", voices.assign(label="Wut"), tmp_path).refused("data.label_map={Wut:anger}")
    evaluated("ready", voices.replace("neutral", "angry"), tmp_path).refused("data.label_map={anger:angry}")


def test_any_model_is_scored_on_the_labels_that_it_is_limited_to(trained, voices, tmp_path):
    scores = json.loads(evaluated(trained, voices, tmp_path, "--labels", "sadness,anger").succeeded().out)
    assert list(scores["classes"]) == ["anger", "sadness"] and scores["clips"] == 32
