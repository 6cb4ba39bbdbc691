"""Ratings, votes and further columns, as users type them."""

import numpy as np
import pandas as pd
import pytest
from support import RATED, SIMPLE, annotated, predictions_of, results_of, ser_command, train_on

from ser.data import Manifest, Subset
from ser.data.annotations import shares
from ser.data.table import RATING, prefixed
from ser.errors import UserError

VOTES = {"anger": "A", "joy": "J", "other": "O"}


@pytest.fixture
def listed(tmp_path):
    def read(text, **settings):
        (tmp_path / "clips.csv").write_text(text, "utf-8")
        for name in "abcdefghijklmn":
            (tmp_path / f"{name}.wav").touch()
        return Subset(**settings).labelled(Manifest(str(tmp_path / "clips.csv")))

    return read


def test_ratings_need_no_label_and_take_any_spelling_of_a_number(listed):
    text = (
        "path; Arousal \na.wav;3,5\nb.wav;−2\nc.wav;1e-1\nd.wav;\ne.wav;NA\nf.wav;50%\ng.wav;3,125\nh.wav;0\n"
    )
    clips = listed(text, ratings=["arousal"])
    assert list(prefixed(clips.table, RATING)["arousal"]) == [3.5, -2, 0.1, 0.5, 3.125, 0]
    assert clips.notes == ["Left out 2 clips that lack a rating."]


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("path,x\na.wav,high\n", {"ratings": ["x"]}, "'high' for .*a.wav"),
        ("path,x\na.wav,inf\n", {"ratings": ["x"]}, "'inf'"),
        ("path;x\na.wav;850\nb.wav;1,200\n", {"ratings": ["x"]}, "thousands"),
        ("path,valence\na.wav,1\n", {"ratings": ["arousal"]}, "no column 'arousal'. Choose from: valence"),
        ("path,error\na.wav,1\n", {"ratings": ["error"]}, "cannot be called"),
        ("path,x,X\na.wav,1,2\n", {"ratings": ["x"]}, "two columns"),
        ("path,A,J,O\na.wav,1,-1,0\n", {"votes": VOTES}, "negative"),
        ("path,A\na.wav,1\n", {"votes": {"anger": "A", "joy": "a"}}, "of its own"),
        ("path,label,A,J,O\na.wav,Anger,1,0,0\n", {"votes": VOTES}, "no column for the label Anger"),
        ("path,label\na.wav,x\n", {"votes": True}, "no votes of their own"),
        ("path,label\na.wav,x\n", {"target": "majority"}, "needs data.votes"),
        ("path,x\na.wav,1\n", {"ratings": ["x"], "votes": VOTES}, "leave out"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(listed, text, settings, words):
    with pytest.raises(UserError, match=words):
        listed(text, **settings)


def test_the_majority_is_the_label_unless_one_is_given(listed):
    text = "path,label,A,J,O\na.wav,joy,3,1,\nb.wav,anger,2,2,0\nc.wav,joy,0,0,0\n"
    assert list(listed(text.replace("a.wav,joy", "a.wav,"), votes=VOTES).table["label"])[:2] == ["anger"] * 2
    given = listed(text, votes=VOTES).table
    assert list(given["label"]) == ["joy", "anger", "joy"]
    assert shares(given, ["anger", "joy"]).to_numpy().tolist() == [[0.75, 0.25], [0.5, 0.5], [0, 1]]
    clips = listed(text, votes=dict(reversed(VOTES.items())), target="majority")
    assert list(clips.table["label"]) == ["anger", "joy"]
    assert "1 clips have tied votes" in clips.notes[0] and "Left out 1" in clips.notes[1]


def test_labels_are_merged_before_the_majority_and_dropped_after_it(listed):
    text = "path,A,J,E,O\na.wav,3,2,2,1\nb.wav,1,0,0,5\nc.wav,3,1,0,0\n"
    table = listed(text, votes=VOTES | {"excited": "E"}, label_map={"excited": "joy", "other": None}).table
    assert list(table["label"]) == ["joy", "anger"]
    np.testing.assert_allclose(shares(table, ["anger", "joy"]), [[3 / 7, 4 / 7], [0.75, 0.25]])


def test_many_numbers_as_labels_get_a_hint_that_works(voices, tmp_path):
    table = voices.assign(label=annotated(voices)["arousal"])
    train_on(table, tmp_path / "run", *SIMPLE).refused("64 different numbers", "'data.ratings=[label]'")
    train_on(table, tmp_path / "run", *SIMPLE[:-1], "data.ratings=[label]").succeeded()
    assert results_of(tmp_path / "run")["heads"]["ridge"]["ccc"] > 0.5
    assert "predicted_label" in predictions_of(tmp_path / "run")


def test_further_columns_reach_the_predictions_as_text_and_change_the_id_alone(voices, tmp_path):
    more = {"Room No": "007", "prediction": "theirs", "p_x": "1", "note": "=1+1"}
    for name, table in {"plain": voices, "more": voices.assign(**more)}.items():
        train_on(table, tmp_path / name, *SIMPLE).succeeded()
    first = predictions_of(tmp_path / "more").iloc[0]
    assert list(first[["Room No", "data_prediction", "data_p_x", "note"]]) == list(more.values())
    assert ",'=1+1" in (tmp_path / "more" / "predictions.csv").read_text()
    plain, fuller = (results_of(tmp_path / name) for name in ("plain", "more"))
    assert plain["id"] != fuller["id"] and plain["data"]["id"] == fuller["data"]["id"]


def test_a_head_takes_only_its_kinds_of_target(voices, tmp_path):
    table, run = annotated(voices), tmp_path / "run"
    train_on(table, run, *SIMPLE, RATED).refused("'gamma' only classifies", "ridge")
    train_on(table, run, *SIMPLE, "heads=[ridge]").refused("'ridge' only predicts ratings")
    train_on(table, run, RATED, "method=mfcc").refused("'ridge' needs one vector")
    train_on(table, run, RATED, "method.heads=[linear]").refused("heads=[ridge]")
    train_on(table, run, "method=finetune", "head.ridge.penalty=1").refused("would do nothing")
    train_on(table, run, RATED, "head.discriminant.penalty=1", "method=best_fused").refused(
        "would do nothing"
    )
    train_on(table, run, *SIMPLE, "data.soft_labels=false").refused("data.votes")


def test_check_shows_the_ratings(voices, tmp_path):
    pd.DataFrame(annotated(voices)).drop(columns="label").to_csv(tmp_path / "clips.csv", index=False)
    out = ser_command("check", tmp_path / "clips.csv", RATED).succeeded().out
    assert "mean arousal" in out and "each speaker left out" in out
