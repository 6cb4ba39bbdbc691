"""A researcher's own package and config folder, taken from the contributor's page."""

import re
import shutil
import sys

import pytest
from support import QUICK, RATED, ROOT, annotated, predictions_of, results_of, ser_command, train_on

import ser


@pytest.fixture
def lab(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    for name, code in re.findall(r"```\w+\n# (lab\S+)\n(.*?)```", page, re.S):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget()


def forget():
    for name in ("lab", "lab.parts", "lab.corpora", "lab.large", "lab.network"):
        sys.modules.pop(name, None)


def train(folder, *overrides):
    own = ["--config-dir", "lab/conf", "experiment=demo_bands", "data.takes=3", f"output_dir={folder}"]
    return ser_command("train", *own, *QUICK, *overrides)


def test_own_parts_run_beside_ours_and_load_only_if_allowed(lab, voices):
    train("run").succeeded()
    heads = results_of(lab / "run")["heads"]
    assert list(heads) == ["nearest_mean", "gamma"] and heads["nearest_mean"]["uar"] > 0.5
    forget()
    model = lab / "run" / "model.safetensors"
    ser_command("predict", model, voices["path"][0]).refused("--allow lab.parts.BandLevels")
    assert "nearest_mean" in ser_command("info", model).succeeded().out
    assert "lab.parts" not in sys.modules
    allowed = [f"lab.parts.{name}" for name in ("BandLevels", "Centre", "NearestMean")]
    assert ser.load(model, allow=allowed).predict(voices["path"][0])["prediction"][0] == "anger"


def test_an_own_stage_may_ask_for_batches(lab):
    train("whole").succeeded()
    train("batches", "method.branches.levels.stages.centre._target_=lab.large.Centre").succeeded()
    assert list(predictions_of(lab / "batches")["prediction"]) == list(
        predictions_of(lab / "whole")["prediction"]
    )


def test_an_own_corpus_is_found_by_its_file_names(lab, voices, monkeypatch):
    monkeypatch.setenv("SER_DATA", str(lab))
    (lab / "studio" / "day 1").mkdir(parents=True)
    for take, clip in enumerate(voices.itertuples()):
        name = f"{clip.gender[0]}{clip.speaker[-1]}_{clip.label[:3]}_{take}.wav"
        shutil.copy(clip.path, lab / "studio" / "day 1" / name)
    own = ["--config-dir", "lab/conf", "experiment=studio_bands", "output_dir=run"]
    ser_command("train", *own, *QUICK).succeeded()
    data = results_of(lab / "run")["data"]
    assert (data["name"], data["speakers"]) == ("studio", 4)
    assert [note[:9] for note in data["notes"]] == ["The level"]  # and no shortfall
    assert data["labels"] == voices["label"].value_counts().to_dict()


def test_an_edited_feature_is_recomputed(lab):
    train("before").succeeded()
    source = lab / "lab" / "parts.py"
    source.write_text(source.read_text().replace(".log()", ".sqrt()"))
    forget()
    train("before").refused("another run")
    train("after").succeeded()
    assert not predictions_of(lab / "before").equals(predictions_of(lab / "after"))


@pytest.mark.parametrize(("target", "metric"), [([], "uar"), ([RATED], "ccc")])
def test_an_own_network_learns_stops_early_and_embeds(lab, voices, target, metric):
    split = voices["speaker"].map({"voice2": "dev", "voice3": "test"}).fillna("train")
    own = ["--config-dir", "lab/conf", "method=gru", *QUICK, *target]
    train_on(annotated(voices).assign(split=split), lab / "run", *own).succeeded()
    results = results_of(lab / "run")
    assert (
        all(head[metric] > 0.45 for head in results["heads"].values())
        and results["chosen"]["test"]["gru_epoch"]
    )
    embed = ["embed", "run/model.safetensors", voices["path"][0], "--allow", "lab.network.Recurrent"]
    assert list(ser_command(*embed).succeeded().table())[-2:] == ["v63", "error"]
