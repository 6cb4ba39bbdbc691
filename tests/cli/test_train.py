"""`ser train` as a user meets it: outputs, bad clips, bad settings, reruns and sweeps."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hydra.core.config_store import ConfigStore
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from support import QUICK, ROOT, SIMPLE, predictions_of, probabilities, results_of, ser_command, train_on

import ser
from ser.cli.building import build, data_parts
from ser.cli.config import Catalogue, compose
from ser.cli.methods import build_method
from ser.errors import UserError
from ser.pipeline.method import Method


def test_without_arguments_it_runs_a_quiet_offline_demo(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout and "python train.py experiment=berlin_stm" in done.stdout
    assert not any(noise in done.stderr for noise in ("Warning", "wandb", "GPU available", "site-packages"))
    (folder,) = (tmp_path / "runs").iterdir()
    results = results_of(folder)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert folder.name == f"demo_stm_wide_{results['id']}"
    assert list(results["heads"]) == ["gamma_ecoc", "gamma", "tree_ecoc", "bayes_ecoc", "softmax"]
    assert min(head["uar"] for head in results["heads"].values()) > 0.8
    (log,) = folder.glob("wandb/offline-run-*/*.wandb")
    assert b"loss/cnn/fold_4" in log.read_bytes() and b"gamma_ecoc/uar" in log.read_bytes()


def test_results_follow_from_the_predictions(voices, tmp_path):
    """Wrong labels make the scores imperfect. voice0 has one label, which a macro average gets wrong."""
    table = voices[(voices["speaker"] != "voice0") | (voices["label"] == "anger")].copy()
    table.loc[table.index[::5], "label"] = "anger"
    train_on(table, tmp_path / "run", *SIMPLE, "heads=[gamma,tree_ecoc]").succeeded()
    predictions, results = predictions_of(tmp_path / "run"), results_of(tmp_path / "run")
    assert list(predictions)[:7] == ["path", "speaker", "fold", "head", "label", "prediction", "p_anger"]
    np.testing.assert_allclose(probabilities(predictions).sum(axis=1), 1)

    def uar(rows):
        return (rows["label"] == rows["prediction"]).groupby(rows["label"]).mean().mean()

    for head, rows in predictions.groupby("head"):
        scores = results["heads"][head]
        assert list(rows["path"]) == list(table["path"])
        assert scores["uar"] == pytest.approx(uar(rows)) and scores["uar"] < 1
        assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(rows["label"], rows["prediction"]))
        assert scores["uar_fold_mean"] == pytest.approx(np.mean([uar(f) for _, f in rows.groupby("fold")]))
        oracle = metrics.precision_recall_fscore_support(rows["label"], rows["prediction"])
        ours = [list(figures.values()) for figures in scores["classes"].values()]
        np.testing.assert_allclose(np.transpose(ours), oracle, rtol=1e-6)


def test_a_manifest_scores_as_its_folder_does_on_any_number_of_threads(trained, voices, tmp_path):
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        table = voices[["path", "label", "speaker"]].sample(frac=1, random_state=0)
        train_on(table, tmp_path / "run", *QUICK, "method=stm_wide", "method.epochs=10").succeeded()
    finally:
        torch.set_num_threads(threads)
    ours, theirs = (predictions_of(f).sort_values(["head", "path"]) for f in (tmp_path / "run", trained))
    assert ours.to_numpy().tolist() == theirs.to_numpy().tolist()


def test_labels_come_back_as_spelt(voices, tmp_path):
    names = {"anger": "خشم", "happiness": "01", "neutral": "NA", "sadness": "=1+1"}
    table = voices.assign(label=voices["label"].map(names))
    train_on(table, tmp_path / "run", *SIMPLE, "data.label_map={NA:True}").succeeded()
    spelt, model = {"خشم", "01", "True", "=1+1"}, tmp_path / "run" / "model.safetensors"
    assert set(results_of(tmp_path / "run")["heads"]["gamma"]["classes"]) == spelt
    assert set(predictions_of(tmp_path / "run")["prediction"]) == spelt
    assert set(ser.load(model).predict(voices["path"])["prediction"]) == spelt
    printed = ser_command("predict", model, *voices["path"]).succeeded()
    assert set(printed.table()["prediction"]) == spelt and ",'=1+1," in printed.out


def test_labels_can_be_merged_dropped_and_missing(voices, tmp_path):
    table = voices.assign(label=["", "", *voices["label"][2:]])
    mapping = "data.label_map={anger:high, happiness:high, neutral:null}"
    train_on(table, tmp_path / "run", *SIMPLE, mapping).succeeded()
    data = results_of(tmp_path / "run")["data"]
    assert data["labels"] == {"high": 30, "sadness": 16}
    assert "2 clips without a label" in data["notes"][0] and "dropped 16" in data["notes"][1]


def test_labels_match_as_they_look_and_long_clips_can_be_left_out(voices, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.resize([0.1, -0.1], 121 * 8_000), 8_000)
    table = voices.assign(label=voices["label"].replace("anger", "A\u0308rger"))
    table.loc[0, "path"] = "long.wav"
    train_on(
        table, tmp_path / "run", *SIMPLE, "data.label_map={Ärger:anger}", "data.max_seconds=9"
    ).succeeded()
    assert results_of(tmp_path / "run")["data"]["labels"]["anger"] == 15


@pytest.mark.parametrize(("other", "cause"), [("3.0", "'3.0' and '3'"), ("NA", "have no speaker")])
def test_one_voice_cannot_pass_for_two(voices, tmp_path, other, cause):
    table = voices.assign(speaker=[other, *voices["speaker"].str[-1][1:]])
    train_on(table, tmp_path / "run", *SIMPLE).refused(cause)


def test_subsets(voices, tmp_path):
    seconds = np.array([soundfile.info(path).duration for path in voices["path"]])
    subset = ["data.emotions=[anger,sadness]", "data.min_seconds=1.1", "data.max_seconds=1.5"]
    train_on(voices, tmp_path / "run", *SIMPLE, *subset).succeeded()
    wanted = voices["label"].isin(["anger", "sadness"]) & (seconds >= 1.1) & (seconds <= 1.5)
    assert list(predictions_of(tmp_path / "run")["path"]) == list(voices["path"][wanted])
    sample = ["data.sample={anger:3,neutral:5}", "data.sample_per_gender=true"]
    train_on(voices, tmp_path / "sample", *SIMPLE, *sample).succeeded()
    drawn = voices[voices["path"].isin(predictions_of(tmp_path / "sample")["path"])]
    assert list(drawn.groupby(["gender", "label"]).size()) == [3, 5, 3, 5]


def test_segments_of_stereo_calls_equal_their_clips(voices, tmp_path):
    rows = []
    for speaker, clips in voices.groupby("speaker"):
        waves = [soundfile.read(path)[0] for path in clips["path"]]
        ends, talk = np.cumsum(list(map(len, waves))) / 16_000, np.concatenate(waves)
        soundfile.write(tmp_path / f"{speaker}.flac", np.stack([talk[::-1], talk], axis=1), 16_000)
        rows.append(clips.assign(path=f"{speaker}.flac", channel=1, start=[0, *ends[:-1]], end=ends))
    import pandas as pd

    train_on(pd.concat(rows), tmp_path / "calls", *SIMPLE).succeeded()
    train_on(voices, tmp_path / "clips", *SIMPLE).succeeded()
    calls, clips = predictions_of(tmp_path / "calls"), predictions_of(tmp_path / "clips")
    np.testing.assert_array_equal(probabilities(calls), probabilities(clips))
    assert list(calls)[-4:] == ["channel", "start", "end", "gender"]


def test_a_label_that_a_training_fold_lacks_is_never_predicted_there(voices, tmp_path):
    table = voices[(voices["label"] != "happiness") | (voices["speaker"] == "voice1")]
    assert "Only one speaker has happiness" in train_on(table, tmp_path / "run", *SIMPLE).succeeded().err
    own = predictions_of(tmp_path / "run").query("speaker == 'voice1'")
    assert (own["p_happiness"] == 0).all() and (own["prediction"] == own["label"]).sum() > 8


def test_bad_clips_are_all_listed_before_training_or_skipped(voices_folder, tmp_path):
    root = shutil.copytree(voices_folder, tmp_path / "my clips, (2024) خشم=1")
    (root / "anger" / "empty.wav").touch()
    (root / "anger" / "cut.wav").write_bytes((root / "anger" / "voice0_0.wav").read_bytes()[:9_000])
    soundfile.write(root / "sadness" / "silent.flac", np.zeros(9_000), 16_000)
    (root / "anger" / "._voice0_0.wav").write_text("litter")
    faults = ["empty.wav is empty", "cut.wav is truncated", "silent.flac is silent"]
    command = ["train", "data=folder", f"data.root={root}", f"output_dir={tmp_path / 'run'}", *SIMPLE]
    ser_command(*command).refused("3 clips", *faults, "data.on_bad=skip")
    assert not (tmp_path / "run").exists()
    checked = ser_command("check", root)
    assert checked.status == 1 and all(fault in checked.out for fault in faults) and "minutes" in checked.out
    assert "may be shared" in ser_command(*command, "data.on_bad=skip").succeeded().out
    assert len(results_of(tmp_path / "run")["data"]["skipped"]) == 3


@pytest.mark.parametrize(("column", "twin"), [("label", "Anger"), ("speaker", "Voice0")])
def test_two_spellings_of_one_name_are_refused(voices, tmp_path, column, twin):
    table = voices.assign(**{column: [twin, *voices[column][1:]]})
    train_on(table, tmp_path / "run", *SIMPLE).refused(f"'{twin}' and '{twin.lower()}'")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("experiment=berlin_stn", ["berlin_stn", "paper/stm_berlin", "stm_wide", "shemo"]),
        ("method=smt", ["smt", "stm_wide"]),
        ("data=berln", ["berlin"]),
        ("protocol=loso", ["speaker"]),
        ("heads=[gama]", ["gamma_ecoc"]),
        ("heads=[]", ["one head"]),
        ("head=svm", ["heads=[svm]"]),
        ("data=[berlin,shemo]", ["-m data=berlin,shemo"]),
        ("seed=0,1", ["--multirun"]),
        ("-m experiment=paper/vq,paper/plca", ["a sweep itself"]),
        ("sed=1", ["sed", "no such setting"]),
        ("seed=abc", ["seed", "abc"]),
        ("seed", ["seed"]),
        ("method.epochs=0", ["cnn", "epochs", ">= 1"]),
        ("method.high=9000", ["9000"]),
        ("method.use=[pitch]", ["modulation"]),
        ("+head.gamma.level=3", ["levels"]),
        ("protocol=kfold protocol.folds=1", ["folds"]),
        ("protocol=holdout protocol.test=0", ["protocol.test"]),
        ("data.on_bad=ignore", ["on_bad"]),
        ("data.emotions=[angry]", ["angry", "anger"]),
        ("data.label_map=anger", ["mapping"]),
        ("data.min_seconds=99", ["no clips"]),
        ("data=folder", ["data.root"]),
        ("data.root=clips", ["data=folder"]),
        ("protocol=kfold protocol.test=0.3", ["protocol=holdout"]),
        ("clips/", ["data=folder data.root=clips/"]),
        ("~protocol", ["needs a protocol"]),
        ("data=manifest data.path=absent.csv", ["absent.csv"]),
        ("trainer.accelerator=tpu", ["cpu"]),
        ("logger.mode=loud", ["mode"]),
        ("method=hybrid heads=[softmax]", ["softmax", "network"]),
        ("method=mfcc heads=[gamma]", ["gamma", "frames"]),
        ("heads=[rbf_vote]", ["rbf_vote", "frames"]),
        ("heads=[threshold]", ["two"]),
    ],
)
def test_bad_settings_are_refused_before_any_fitting(overrides, words, monkeypatch):
    monkeypatch.delattr(Method, "fit")
    outcome = ser_command("train", *overrides.split()).refused(*words)
    assert len(outcome.err[outcome.err.index("error: ") :].splitlines()) <= 4


def test_every_experiment_composes():
    catalogue = Catalogue()
    pairs = [f"{data}_stm" for data in ("berlin", "shemo", "ravdess", "savee", "emovo", "urdu")]
    for name in [*catalogue.files("experiment"), *pairs, "urdu_stm_wide"]:
        config = compose([f"experiment={name}"])
        source, _ = data_parts(config["data"])
        assert build_method(config).heads and build("protocol", config["protocol"])
        assert name not in pairs or name.startswith(source.name)


def test_a_pair_can_be_named_by_a_users_file_or_a_pattern(tmp_path, monkeypatch):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text("# @package _global_\ndefaults: [urdu_vq]\n")
    store = ConfigStore.instance()
    monkeypatch.setitem(store.repo, "experiment", {})
    shown = ser_command("train", "--config-dir", tmp_path, "experiment=mine", "--cfg", "job").succeeded()
    assert "corpora.URDU" in shown.out
    monkeypatch.setitem(store.repo, "experiment", {})
    Catalogue().register(["experiment=glob(urdu_*)"])
    assert "urdu_vq.yaml" in store.list("experiment")


@settings(max_examples=6, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"\\'\" ,=(~[é", "${x}", "2024", "1.10"]), max_size=4).map("a".join))
def test_paths_are_literal_text(tail):
    for path in (f"1{tail}", f"\\{tail}\\'${{y}}\\${{z}}\\"):
        assert compose([f"output_dir={path}"])["output_dir"] == path


def test_a_finished_run_is_printed_and_another_is_refused(voices, tmp_path, monkeypatch):
    folder = tmp_path / "run"
    first = train_on(voices, folder, *SIMPLE).succeeded()
    (folder / "notes.txt").write_text("mine")
    before = results_of(folder)
    with monkeypatch.context() as patch:
        patch.delattr(Method, "fit")
        assert train_on(voices, folder, *SIMPLE, "trainer.checkpoint_seconds=5").succeeded().out == first.out
        train_on(voices, folder, *SIMPLE, "seed=1").refused(folder, "overwrite=true")
        train_on(voices[1:], folder, *SIMPLE).refused("overwrite=true")
    train_on(voices, folder, *SIMPLE, "seed=1", "heads=[threshold]", "overwrite=true").refused()
    assert results_of(folder) == before
    train_on(voices, folder, *SIMPLE, "seed=1", "overwrite=true").succeeded()
    assert results_of(folder)["seed"] == 1 and (folder / "notes.txt").exists()


def test_an_interrupted_run_goes_on_from_its_finished_folds(voices, tmp_path, monkeypatch):
    fit, calls, failures = Method.fit, [], [UserError("pre-empted")]

    def failing(self, features, rows, heads):
        calls.append({"voice0", "voice1", "voice2", "voice3"} - set(rows.speakers))
        if calls[-1] == {"voice3"} and failures:
            raise failures.pop()
        return fit(self, features, rows, heads)

    train_on(voices, tmp_path / "whole", *SIMPLE).succeeded()
    monkeypatch.setattr(Method, "fit", failing)
    train_on(voices, tmp_path / "run", *SIMPLE).refused("pre-empted")
    train_on(voices, tmp_path / "run", *SIMPLE, "seed=1").refused("another run")
    calls.clear()
    train_on(voices, tmp_path / "run", *SIMPLE).succeeded()
    assert sorted(calls, key=len) == [set(), {"voice3"}]
    assert predictions_of(tmp_path / "run").equals(predictions_of(tmp_path / "whole"))


def test_a_sweep_ends_with_a_comparison_and_names_its_failures(tmp_path):
    sweep = ["-m", *SIMPLE, "data.takes=2", "seed=0,1", "head.gamma.levels=1,5,10", f"output_dir={tmp_path}"]
    outcome = ser_command("train", *sweep).refused("2 of 6 jobs failed", "levels=1 ")
    runs = [results_of(path.parent) for path in tmp_path.glob("demo_mfcc_statistics_*/results.json")]
    assert len(runs) == 4
    ser_command(
        "train", *SIMPLE, "data.takes=2", "protocol=kfold", "protocol.folds=2", f"output_dir={tmp_path / 'k'}"
    )
    compared = ser_command("compare", tmp_path).succeeded().out
    assert compared.count("Protocol:") == 2
    for text in (outcome.out, compared):
        (row,) = (line.split() for line in text.splitlines() if re.match(r"\S+ +gamma levels=5", line))
        uar = np.mean(
            [run["heads"]["gamma"]["uar"] for run in runs if run["settings"]["head"]["gamma"]["levels"] == 5]
        )
        assert row[:5] == ["mfcc_statistics", "gamma", "levels=5", "1", f"{100 * uar:.1f}"]
        assert "seed changed nothing" in text


@pytest.mark.parametrize("method", ["stm_wide", "hybrid", "vq", "plca"])
def test_any_vector_head_works_on_any_vector(method, voices, tmp_path):
    heads = ["gamma_ecoc", "gamma", "tree_ecoc", "bayes_ecoc", "svm", "svm_tree", "linear", "rbfn", "mlp"]
    overrides = [
        f"method={method}",
        f"heads=[{','.join(heads)}]",
        "protocol=holdout",
        "protocol.unseen_speakers=false",
    ]
    train_on(voices, tmp_path / "run", *QUICK, *overrides).succeeded()
    scores = {name: head["uar"] for name, head in results_of(tmp_path / "run")["heads"].items()}
    assert list(scores) == heads and min(scores.values()) > 0.45, scores
