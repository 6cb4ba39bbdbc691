"""`ser compare`: what is ranked together, what is tested, and how it is printed."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_run, saved
from scipy import stats
from support import ser_command, write_manifest

from ser.evaluation import statistics
from ser.parts.description import digest
from ser.reports.compare import comparison
from ser.reports.rankings import rank
from ser.reports.summary import run_summary


def compared(*arguments):
    return ser_command("compare", *arguments, "--format", "csv", "--no-report").succeeded().table()


def printed(*arguments):
    return ser_command("compare", *arguments, "--no-report").succeeded().out


def test_methods_by_corpora_with_the_spread_over_seeds(tmp_path):
    runs = {
        (method, data): [saved(tmp_path, method, skill, data=data, seed=seed) for seed in range(3)]
        for method, skill in (("weak", 0.3), ("strong", 3))
        for data in ("one", "two")
    }
    outcome = ser_command("compare", tmp_path, "--metric", "f1").succeeded()
    scores = [100 * run.results["heads"]["svm"]["f1"] for run in runs["weak", "two"]]
    cell = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"
    assert re.search(rf"head +one +two\n.*\nstrong .*\nweak +svm .* {cell}\n", outcome.out)
    report = (tmp_path / "comparison.html").read_text("utf-8")
    assert cell in report and "Paired tests" in report and "speaker folds; unseen speakers" in report
    table = compared(tmp_path)
    assert list(table["method"]) == ["strong", "weak"] * 2 and set(table["runs"]) == {"3"}
    assert float(table["f1_sd"][3]) == pytest.approx(np.std(scores, ddof=1) / 100, abs=1e-6)
    assert (
        float(table["holm_p"][1]) == pytest.approx(2 / 2**8, abs=1e-6) and float(table["difference"][1]) < 0
    )


def test_variants_are_not_taken_for_seeds(tmp_path):
    noise = {"augment": ["noise"], "distortion": {"noise": {"snr": 5}}}
    variants = [{}, {"trainer": {"precision": 16}}, {"tune": {"c": [1, 2]}}, noise]
    for settings in [*variants, noise | {"distortion": {"noise": {"snr": 20}}}]:
        saved(tmp_path, **settings)
    saved(tmp_path, seed=1, augment=[], tune=None, test_distortion=None)
    saved(tmp_path, heads=("svm", "tree"))  # repeats the first run's svm
    table = compared(tmp_path).query("head == 'svm'")
    assert dict(zip(table["method"], table["runs"], strict=True)) == {
        "plain": "2",
        "plain trainer.precision=16": "1",
        "plain +tune": "1",
        "plain +augment distortion.noise.snr=5": "1",
        "plain +augment distortion.noise.snr=20": "1",
    }


def test_a_variant_has_one_name_on_every_corpus():
    runs = [made_up_run(data=data, head={"svm": {"c": c}}).results for data, c in (("one", 1), ("two", 9))]
    assert re.search(r"svm c=1 +[\d.]+ +–\n.*svm c=9 +– +[\d.]+\n", comparison(runs))


def test_a_run_is_never_dropped_in_silence():
    assert "is left out" in comparison([made_up_run(skill=skill).results for skill in (0, 2)])


@pytest.mark.parametrize(
    "other",
    [
        {"protocol": "kfold"},
        {"data": "another"},
        {"test_distortion": "noise"},
        {"test_distortion": "phone", "distortion": {"phone": {"rate": 4000}}},
    ],
)
def test_scores_of_different_tests_are_not_ranked_together(tmp_path, other):
    saved(tmp_path, "first", test_distortion="phone", distortion={"phone": {"rate": 8000}})
    saved(tmp_path, "second", **{"test_distortion": "phone", "distortion": {"phone": {"rate": 8000}}} | other)
    assert printed(tmp_path).count("Protocol:") == 2 and set(compared(tmp_path)["holm_p"]) == {""}


def test_only_runs_with_the_same_test_clips_are_paired(tmp_path):
    def holding_out(*speakers):
        return lambda rows: rows[rows["speaker"].isin(speakers)]

    saved(tmp_path, "best", 5, edit=holding_out("s0", "s1"))
    saved(tmp_path, "elsewhere", root="C:\\data", edit=holding_out("s0", "s1"))
    saved(tmp_path, "other_clips", edit=holding_out("s2", "s3"))
    saved(tmp_path, "mixed", edit=holding_out("s0", "s1"))
    saved(tmp_path, "mixed", seed=1, edit=holding_out("s2", "s3"))
    table = compared(tmp_path).set_index("method")
    assert list(table.index[table["holm_p"] != ""]) == ["elsewhere"]
    assert list(table.index[table["uar_low"] == ""]) == ["mixed"]
    assert "no p can be below 0.500" in printed(tmp_path)


def test_a_reference_chosen_by_its_score_pays_for_every_pair(tmp_path):
    for method, skill in (("a", 9), ("b", 0), ("c", 0), ("d", 0)):
        saved(tmp_path, method, skill, heads=("svm", "tree"))
    least = 2 / 2**8
    for options, pairs in (([], 28), (["--primary"], 6), (["--primary", "--baseline", "a"], 3)):
        assert float(compared(tmp_path, *options)["holm_p"].iloc[-1]) == pytest.approx(
            pairs * least, abs=1e-6
        )
    ser_command("compare", tmp_path, "--baseline", "e").refused("a svm")


@pytest.mark.parametrize("speakers", [7, 20])
def test_the_paired_test_equals_scipys(speakers):
    first, second = (
        made_up_run(name, skill, speakers=speakers).predictions for name, skill in (("a", 1.5), ("b", 1.2))
    )
    hits = [(rows["label"] == rows["prediction"]).groupby(rows["speaker"]).sum() for rows in (first, second)]
    oracle = stats.permutation_test(
        hits, lambda a, b, axis: (a - b).sum(axis), permutation_type="samples", random_state=0
    )
    ours = statistics.paired_test(first, second.sample(frac=1, random_state=0), "accuracy")
    assert ours.p == pytest.approx(oracle.pvalue, abs=0.03 if speakers > 14 else 1e-9)
    assert ours.difference == pytest.approx(oracle.statistic / len(first))
    assert statistics.paired_test(first, first).p == 1
    with pytest.raises(ValueError, match="same test clips"):
        statistics.paired_test(first, second[1:])


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])


def test_emobox_is_ranked_by_the_mean_over_folds(tmp_path):
    twice = lambda rows: pd.concat([rows[9:], rows[9:12].assign(fold="again")])  # noqa: E731
    scores = saved(tmp_path, protocol="emobox", edit=twice).results["heads"]["svm"]
    (row,) = compared(tmp_path).itertuples()
    assert float(row.uar) == pytest.approx(scores["uar_fold_mean"], abs=1e-6) != scores["uar"]
    assert "mean over folds" in row.protocol


@pytest.mark.parametrize(
    ("edit", "joins", "sharing"),
    [
        (lambda rows: rows.assign(fold="f" + rows["fold"]), "speaker", "unseen speakers"),
        (
            lambda rows: rows.assign(fold=rows["fold"] < "4").drop(columns="speaker"),
            "speaker",
            "unseen speakers",
        ),
        (lambda rows: rows.assign(fold=rows.index % 2, speaker=rows["path"]), "kfold", "speakers are shared"),
        (lambda rows: rows.drop(columns="fold"), None, "speakers may be shared"),
        (lambda rows: rows[1:], None, "unseen speakers"),
    ],
)
def test_another_tools_predictions_join_runs_of_their_kind(tmp_path, edit, joins, sharing):
    for protocol in ("speaker", "kfold"):
        saved(tmp_path, protocol, 9, protocol=protocol)
    theirs = made_up_run("tool", root="/there").predictions[
        ["path", "speaker", "fold", "label", "prediction"]
    ]
    theirs = edit(theirs.assign(path=theirs["path"].str.replace(".wav", ".flac")))
    (tmp_path / "tool").mkdir()
    write_manifest(tmp_path / "tool" / "predictions.csv", theirs)
    row = compared(tmp_path).set_index("method").loc["tool"]
    assert float(row["accuracy"]) == pytest.approx((theirs["label"] == theirs["prediction"]).mean(), abs=1e-6)
    assert row["reference"] == (f"{joins} svm" if joins else "") and sharing in row["protocol"]
    assert row["shares_speakers"] == str(sharing != "unseen speakers").lower()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "lacks the column path"),
        ("path;label;prediction\na;x;x", "between commas"),
        ("path,label,prediction", "no predictions"),
        ("path,label,prediction\na,x,x\nb,y", "row 3"),
        ("path,label,prediction\na,x,x\nb,y,", "row 3, has no prediction"),
        ("path,label,prediction\na,x,x\na,x,y", "more than once"),
        ("path,label,prediction,fold\na,x,x,1\na,y,y,2", "more than one label"),
        ("path,label,prediction\na,x,0\nb,y,1", "Spell both alike"),
        ("path,label,prediction,start\na,x,x,soon", "start must hold numbers"),
    ],
)
def test_a_bad_predictions_file_is_refused(tmp_path, content, words):
    (tmp_path / "tool.csv").write_text(content)
    ser_command("compare", tmp_path / "tool.csv").refused("tool.csv", words)


def test_a_file_is_a_runs_own_only_beside_its_results(tmp_path):
    folder = tmp_path / saved(tmp_path).results["id"]
    assert list(compared(folder / "predictions.csv", folder)["method"]) == ["plain"]
    (folder / "results.json").write_text("{}")
    assert list(compared(folder / "predictions.csv")["method"]) == [folder.name]


def test_missing_and_unfinished_runs(tmp_path):
    ser_command("compare", tmp_path / "absent").refused("absent")
    saved(tmp_path / "killed" / ".unfinished")
    ser_command("compare", tmp_path).refused("no finished run")
    folder = tmp_path / saved(tmp_path).results["id"]
    (folder / "predictions.csv").unlink()
    assert "predictions.csv is missing" in printed(tmp_path, folder)
    (folder / "results.json").write_text(json.dumps([]))
    ser_command("compare", tmp_path).refused("damaged")


def test_names_are_escaped_in_every_format(tmp_path):
    for data in ("50%_a&b", "<i>x|y"):
        saved(tmp_path, "=m_1\\", 3, data=data, protocol="kfold")
        saved(tmp_path, "[b]*", 0, data=data, protocol="kfold")
    latex, markdown = (printed(tmp_path, "--format", name) for name in ("latex", "markdown"))
    assert (
        r"method & head & 50\%\_a\&b $\dagger$ & \textless{}i\textgreater{}x\textbar{}y $\dagger$ \\" in latex
    )
    assert re.search(r"=m\\_1\\textbackslash\{\} & svm & \\textbf\{[\d.]+\}", latex)
    assert latex.isascii() and latex.count("speakers are shared") == 4
    assert r"| 50%\_a\&b † | \<i\>x\|y † |" in markdown and r"| \[b\]\* | svm |" in markdown
    assert ",'=m_1\\," in printed(tmp_path, "--format", "csv")
    ser_command("compare", tmp_path, "--report", tmp_path / "page.html").succeeded()
    assert "<i>" not in (page := (tmp_path / "page.html").read_text("utf-8")) and "&lt;i&gt;" in page


def repeated(run, **changes):
    """The same scores, as a run with other facts. A dict is merged into its section."""
    merged = {key: run[key] | new if isinstance(new, dict) else new for key, new in changes.items()}
    return run | merged | {"id": digest(run["id"], changes)[:10]}


def rows_of(*runs):
    return {row.name: len(row.runs) for ranking in rank(runs) for row in ranking.rows}


def test_seeds_that_change_nothing_count_as_one_run_in_every_format(tmp_path):
    for data in ("one", "two"):
        first = saved(tmp_path, data=data).results
        for seed in (1, 2):
            run = repeated(first, settings={"seed": seed})
            folder = shutil.copytree(tmp_path / first["id"], tmp_path / run["id"])
            (folder / "results.json").write_text(json.dumps(run))
    ser_command("compare", tmp_path).succeeded()
    texts = [printed(tmp_path, "--format", name) for name in ("terminal", "markdown", "latex", "csv")]
    for text in [*texts, (tmp_path / "comparison.html").read_text("utf-8")]:
        assert "seed changed nothing" in text and "±" not in text and r"\pm" not in text
    assert compared(tmp_path)[["runs", "uar_sd"]].to_numpy().tolist() == [["1", ""]] * 2


def test_only_the_seed_that_changes_nothing_is_dropped():
    splits = [made_up_run(seed=seed).results for seed in range(2)]
    grid = [
        repeated(run, settings={"seed": seed, "protocol": {"seed": split}})
        for split, run in enumerate(splits)
        for seed in range(3)
    ]
    assert rows_of(*grid) == {"plain svm": 2}
    assert rows_of(*splits, repeated(splits[0], settings={"seed": 2})) == {"plain svm": 3}


def test_manifests_go_by_their_files_and_rank_together_by_their_clips():
    def on(clips, method, **facts):
        return repeated(made_up_run(method, data=clips).results, data={"name": "manifest"} | facts)

    runs = [on("x", "a", source="a.csv"), on("x", "b", source="b.csv"), on("x", "older")]
    runs += [on("y", "a", source="c.csv"), on("z", "a", name="mine")]
    assert {each.name: len(each.rows) for each in rank(runs)} == {"a.csv = b.csv": 3, "c.csv": 1, "mine": 1}
    assert run_summary(runs[0]).startswith("a on a.csv, 72 clips")


def test_a_method_goes_by_its_encoder_and_a_baseline_need_not(tmp_path):
    def on(encoder):
        run = made_up_run("whisper").results
        return repeated(run, settings={"method": {"encoder": encoder}})

    base = on("openai/whisper-base")
    assert run_summary(base).startswith("whisper (whisper-base) on ")
    assert set(rows_of(base, on("/models/tiny/"))) == {"whisper (whisper-base) svm", "whisper (tiny) svm"}
    saved(tmp_path, skill=9)
    (tmp_path / saved(tmp_path, "whisper").results["id"] / "results.json").write_text(json.dumps(base))
    assert set(compared(tmp_path, "--baseline", "whisper")["reference"]) == {"whisper (whisper-base) svm"}


def test_a_methods_own_augmentation_and_the_robustness_table_make_no_variant():
    own = {"default_augment": ["mixed"]}
    runs = [
        made_up_run(augment=["mixed"], **own),
        made_up_run(augment=["mixed"], seed=1),
        made_up_run(augment=["mixed"], seed=2, robustness=True, **own),
        made_up_run(augment=["noise"], **own),
        made_up_run(augment=[], **own),
    ]
    rows = rows_of(*(run.results for run in runs))
    assert rows == {"plain svm": 3, "plain +augment svm": 1, "plain -augment svm": 1}


def test_runs_of_other_code_are_other_rows_but_other_heads_are_not():
    def made(trunk, seed, **heads):
        run = repeated(made_up_run(seed=seed, heads=tuple(heads)).results, versions={"ser": "0.3.0"})
        return run | {"code_by_part": {"trunk": trunk, "heads": heads}, "id": f"{trunk}{seed}{heads}"}

    first, more_heads = made("a", 0, svm="b"), made("a", 1, svm="b", tree="c")
    assert rows_of(first, more_heads) == {"plain svm": 2, "plain tree": 1}
    older = repeated(made_up_run(seed=2, heads=("svm",)).results, versions={"ser": "0.2.0"})
    assert rows_of(first, older) == {"plain (ser 0.3.0) svm": 1, "plain (ser 0.2.0) svm": 1}
    for seed in (0, 2):
        rows = rows_of(first, more_heads, made("edited", seed, svm="b"))
        assert all(re.fullmatch(r"plain \(code \w{6}\) \w+", name) for name in rows)
        assert sorted(runs for name, runs in rows.items() if name.endswith("svm")) == [1, 2]
        rows = rows_of(first, more_heads, made("a", seed, svm="edited"))
        assert rows.pop("plain tree") == 1 and sorted(rows.values()) == [1, 2]
        assert all(re.fullmatch(r"plain svm \(code \w{6}\)", name) for name in rows)


def test_the_dagger_says_when_speakers_were_estimated():
    facts = {"shares_speakers": True, "speakers_estimated": True}
    runs = [repeated(made_up_run(data="one").results, protocol=facts), made_up_run(data="two").results]
    assert "† Where speakers were estimated" in comparison(runs) and "flatters" not in comparison(runs)
    assert "flatters" in comparison([*runs, made_up_run(protocol="kfold").results])


def test_the_closing_table_has_the_majoritys_score_and_the_labels_never_recalled():
    def uneven(rows):
        tested = rows[(rows["label"] == "joy") | (rows["speaker"] < "s2")]
        return tested.assign(prediction=tested["label"].replace("anger", "joy"))

    closing = run_summary(made_up_run(edit=uneven).results)
    assert "joy, scores 33.3% UAR and 66.7% accuracy" in closing
    assert closing.endswith("\nsvm never recalled anger.")
    assert "never" not in run_summary(made_up_run(skill=9).results)
