"""`method=adapt`: what it takes from its start, and what it refuses to score."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from encoders import tiny_start_overrides
from support import QUICK, RATED, annotated, predictions_of, probabilities, results_of, ser_command, train_on

import ser
from ser.pipeline.adaptation import evidence
from ser.support.spellings import matching

SPELT = {"anger": "angry", "happiness": "Happy", "neutral": "flat", "sadness": "SAD"}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    tiny_start_overrides(folder := tmp_path_factory.mktemp("start"))
    return folder


@pytest.fixture
def adapt(start):
    return [*QUICK, "method=adapt", *tiny_start_overrides(start), "augment=[]"]


def few(voices, takes):
    """So many clips a label of one speaker, and the others' to test."""
    own = voices["speaker"] == "voice0"
    table = pd.concat([voices[own].groupby("label").head(takes).assign(split="train"), voices[~own]])
    return table.fillna({"split": "test"}).assign(label=table["label"].map(SPELT))


def test_labels_match_by_their_common_spellings():
    labels = ["angry", " Happy", "SAD.", "neutral", "calm", "Ärger"]
    assert list(matching(labels, ["anger", "happiness", "neutral", "sadness"]).items()) == [
        *zip(labels, ["anger", "happiness", "sadness", "neutral"], strict=False)
    ]
    assert matching(["happy", "joy"], ["joy", "happiness"]) == {"joy": "joy"}


def test_the_start_helps_few_clips_and_counts_less_with_more(voices, adapt, start, tmp_path):
    said = train_on(few(voices, 1), tmp_path / "one", *adapt).succeeded().err
    assert "angry (as anger)" in said and "your clips alone: flat" in said
    train_on(few(voices, 1), tmp_path / "alone", *adapt, "method.trust=0").succeeded()
    train_on(few(voices, 4), tmp_path / "four", *adapt).succeeded()
    one, alone, four = (results_of(tmp_path / name) for name in ("one", "alone", "four"))
    assert one["heads"]["adapted"]["uar"] > alone["heads"]["adapted"]["uar"] + 0.05
    assert [each["chosen"]["test"]["start_weight"] for each in (one, four)] == [2, 1]

    model, before = ser.load(tmp_path / "one"), ser.load(start / "run")
    assert model.labels == sorted(SPELT.values())
    torch.testing.assert_close(
        model.pipeline.trunk.start_head.state_dict(), before.pipeline.head.state_dict()
    )
    assert before.trained_on.contents < model.trained_on.contents


def test_without_trust_it_is_its_own_head(voices, adapt, tmp_path):
    train_on(few(voices, 4), tmp_path / "a", *adapt, "method.trust=0").succeeded()
    plain = [*QUICK, "method=mfcc_statistics", "heads=[discriminant]"]
    train_on(few(voices, 4), tmp_path / "b", *plain).succeeded()
    np.testing.assert_allclose(*(probabilities(predictions_of(tmp_path / name)) for name in "ab"), atol=1e-6)


def test_a_shift_of_all_scores_is_taken_off_and_unknown_labels_are_learned():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(3).repeat(400)
    means = torch.tensor([[3.0, 0, 0], [0, 3, 0], [-2, -2, 2]]) + torch.tensor([5.0, -4, 0])
    scores = (means[labels] + torch.randn(len(labels), 3, generator=generator)).double()
    scores -= scores.mean(dim=1, keepdim=True)
    namesakes = torch.diag(torch.tensor([1.0, 1, 0])).double()
    weight, bias = evidence(scores[:15], labels[:15], torch.full((3,), 5), namesakes)
    assert (scores.argmax(dim=1) == labels).float().mean() < 0.5
    assert ((scores @ weight + bias).argmax(dim=1) == labels).float().mean() > 0.95


def test_clips_that_the_start_learned_from_are_not_scored(voices, adapt, start, tmp_path):
    wave, rate = soundfile.read(start / "anger_2.wav")
    soundfile.write(copy := tmp_path / "quieter.flac", np.pad(wave / 3, 3000), rate)
    for path in (start / "sadness_0.wav", copy):
        extra = pd.DataFrame([{"path": path, "label": "angry", "speaker": "new", "split": "test"}])
        train_on(pd.concat([few(voices, 2), extra]), tmp_path / "a", *adapt).refused(
            "learned from 1", path.name
        )
    train_on(pd.concat([few(voices, 2), extra.assign(split="train")]), tmp_path / "a", *adapt).succeeded()
    scores = json.loads(ser_command("evaluate", tmp_path / "a", tmp_path / "a.csv", "--json").out)
    assert scores["trained_on"] == 9


def test_another_start_is_another_run(voices, adapt, tmp_path):
    ids = set()
    for head in ("linear", "discriminant"):
        other = [*QUICK, "method=mfcc_statistics", f"heads=[{head}]", "overwrite=true"]
        train_on(voices[voices["speaker"] > "voice1"], tmp_path / "start", *other).succeeded()
        settings = [*adapt, f"method.start={tmp_path / 'start'}"]
        train_on(voices[voices["speaker"] <= "voice1"], tmp_path / head, *settings).succeeded()
        ids.add(results_of(tmp_path / head)["id"])
    assert len(ids) == 2


def test_what_it_cannot_do_is_refused(voices, adapt, tmp_path):
    train_on(annotated(voices), tmp_path / "a", *adapt, RATED).refused("method=best")
    train_on(voices, tmp_path / "a", *adapt, "method.start=readdy").refused("ready-small")
    train_on(voices, tmp_path / "a", *adapt, "heads=[svm]").refused("svm")
