"""Runs and models of ratings through every command, and `ser embed`."""

import json
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from support import RATED, SIMPLE, annotated, predictions_of, results_of, ser_command, train_on, voted

import ser

RATING = (*SIMPLE[:-1], RATED)


@pytest.fixture(scope="module")
def run(voices, tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("rated") / "run", annotated(voices).assign(**{"<b>": "<i>"})
    train_on(
        table, folder, *RATING, "heads=[ridge,linear]", "breakdown=[<b>]", "robustness=[hiss]"
    ).succeeded()
    return folder


def test_the_headline_is_the_mean_pooled_concordance(run):
    rows, found = predictions_of(run).query("head == 'ridge'"), []
    for name in ("arousal", "valence"):
        true, said = rows[name], rows[f"predicted_{name}"]
        (a, covariance), (_, b) = np.cov(true, said, ddof=0)
        found.append(2 * covariance / (a + b + (true.mean() - said.mean()) ** 2))
    assert results_of(run)["heads"]["ridge"]["ccc"] == pytest.approx(np.mean(found))


def test_the_report_has_scatter_plots_intervals_and_links_to_the_clips(run, voices):
    page = (run / "report.html").read_text("utf-8")
    assert page.count('class="cloud"') == 2 and "95% interval over 4 speakers" in page
    assert "Under distortions" in page and "&lt;i&gt;" in page and "<i>" not in page
    played = re.findall(r'<audio [^>]*src="file://([^"]*)"', page)
    assert len(played) == 15 and set(map(unquote, played)) <= set(voices["path"])


def test_a_segments_link_plays_only_that_part(voices, tmp_path):
    table = voices.assign(start=0.25, end=1, label=np.random.default_rng(0).permutation(voices["label"]))
    train_on(table, tmp_path / "run", *SIMPLE, "breakdown=[nothing]").refused("no column 'nothing'")
    train_on(table, tmp_path / "run", *SIMPLE).succeeded()
    assert (tmp_path / "run" / "report.html").read_text("utf-8").count('.wav#t=0.250,1.000"></audio>') == 15


def test_predict_evaluate_and_info(run, voices):
    model, manifest = run / "model.safetensors", run.with_suffix(".csv")
    table = ser_command("predict", model, voices["path"][0], "missing.wav").table()
    assert list(table) == ["path", "arousal", "valence", "error"]
    assert table["arousal"][0] == pytest.approx(6, abs=1) and np.isnan(table["arousal"][1])
    scores = json.loads(ser_command("evaluate", model, manifest, "--json").succeeded().out)
    assert scores["trained_on"] == 64 and scores["ratings"]["valence"]["ccc_low"] > 0.7
    one = json.loads(ser_command("evaluate", model, manifest, "data.ratings=[valence]", "--json").out)
    assert one["ccc"] == pytest.approx(scores["ratings"]["valence"]["ccc"])
    ser_command("evaluate", model, manifest, "data.ratings=[n_anger]").refused("arousal, valence")
    assert "concordance" in ser_command("info", model).succeeded().out


def test_compare_ranks_ratings_apart_and_takes_another_tools(run, trained, tmp_path):
    theirs = predictions_of(run).query("head == 'ridge'").drop(columns="head").assign(predicted_arousal=3.0)
    theirs.to_csv(tmp_path / "theirs.csv", index=False)
    places = [run, trained, tmp_path / "theirs.csv", "--report", tmp_path / "all.html"]
    table = ser_command("compare", *places, "--format", "csv").succeeded().table()
    rated = table[table["ccc"] != ""]
    assert len(rated) == 3 and rated["method"].iloc[-1] == "theirs" and float(rated["holm_p"].iloc[-1]) < 1
    assert set(table.drop(rated.index)["method"]) == {"stm_wide"}
    assert "CCC" in ser_command("compare", *places, "--format", "latex").succeeded().out
    ser_command("compare", run, "--metric", "f1", "--no-report").refused("ccc")


def test_training_on_the_shares_and_on_the_majority_share_a_ranking(voices, tmp_path):
    table = annotated(voices).drop(columns="label")
    for soft in ("true", "false"):
        settings = [*SIMPLE, "heads=[linear,gamma]", voted(table), f"data.soft_labels={soft}"]
        said = train_on(table, tmp_path / soft, *settings).succeeded().err
        assert ("learn the labels: gamma" in said) == (soft == "true")
    soft, hard = (results_of(tmp_path / name)["heads"]["linear"]["votes"] for name in ("true", "false"))
    assert soft["cross_entropy"] < hard["cross_entropy"] and len(predictions_of(tmp_path / "true")) == 2 * 64
    out = ser_command("compare", tmp_path / "true", tmp_path / "false", "--no-report").succeeded().out
    assert out.count("Protocol") == 1 and "soft_labels=false" in out


@pytest.mark.parametrize("name", ["vectors.parquet", "vectors.csv"])
def test_embed_writes_what_the_head_sees(run, voices, tmp_path, name):
    model, paths, file = (
        ser.load(run / "model.safetensors"),
        [*voices["path"][:2], "missing.wav"],
        tmp_path / name,
    )
    for _ in range(2):  # it replaces its own file
        assert ser_command("embed", run / "model.safetensors", *paths, "-o", file).status == 1
    table = pd.read_parquet(file) if name.endswith("parquet") else pd.read_csv(file)
    assert list(table["path"]) == paths and list(table["error"].isna()) == [True, True, False]
    vectors = table[model.vector_columns].to_numpy(np.float32)
    np.testing.assert_array_equal(vectors, model.embed(paths)[model.vector_columns])
    np.testing.assert_allclose(
        model.pipeline.head(torch.tensor(vectors)), model.predict(paths)[model.ratings], 1e-4
    )


def test_embed_divides_recordings_and_keeps_off_other_files(run, voices, tmp_path):
    model, mine = run / "model.safetensors", tmp_path / "mine.csv"
    soundfile.write(long := tmp_path / "long.wav", np.tile(soundfile.read(voices["path"][0])[0], 5), 16_000)
    table = ser_command("embed", model, long, "--timeline", "--window", "1").succeeded().table()
    assert list(table)[:4] == ["path", "start", "end", "v0"] and len(table) > 4
    mine.write_text("path,label\n")
    ser_command("embed", model, long, "-o", mine).refused("did not write")
    ser_command("embed", model, long, "-o", tmp_path / "a.npy").refused(".parquet")
    assert mine.read_text() == "path,label\n"
