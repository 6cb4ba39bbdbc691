"""report.html, the figures behind it, and `ser plot`."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from made_up import LABELS, made_up_run
from PIL import Image
from sklearn import metrics
from support import results_of, ser_command

from ser.evaluation import statistics
from ser.features import SpectroTemporalModulation
from ser.reports import charts, diagnosis, pictures
from ser.reports.report import render


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.attributes, self.words = set(), [], []
        self.feed(content.decode())
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.words.append(data)


def test_a_run_has_one_offline_report_with_every_part(trained):
    content = (trained / "report.html").read_bytes()
    page, results = Page(content), results_of(trained)
    assert f"{100 * results['heads'][results['primary']]['uar']:.1f}% UAR" in page.text
    parts = ["95% interval over 4 speakers", results["protocol"]["description"], "Confusion matrix", "ROC"]
    parts += ["Precision and recall", "over 4 folds", "FNR", "By speaker", "fitted on the other folds"]
    parts += ["confident mistakes", "training loss", "auditory spectrogram", "97 × 8 modulation map"]
    assert [part for part in parts if part not in page.text] == []
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert sum(link.startswith("data:image/png") for link in links) == 1 + len(results["data"]["labels"])
    assert all(link.startswith(("data:", "file:")) for link in links) and b"url(" not in content


def test_users_text_is_text():
    labels = ("<script>alert(1)</script>", '"><blink onload="x">', "خشم {{ 7 * 7 }}", "&amp;")
    named = lambda rows: rows.assign(speaker="<marquee>" + rows["speaker"], gender="<u>")  # noqa: E731
    run = made_up_run("<s>", labels=labels, data="<embed>\udcff", edit=named, augment=["</pre><object>"])
    page = Page(render(run))
    assert not page.tags & {"script", "blink", "marquee", "u", "s", "embed", "object"}
    assert all(text in page.text for text in (*labels, "<marquee>s1", "<u>"))


def certain(rows):
    return rows.assign(**{f"p_{label}": (rows["prediction"] == label) * 1.0 for label in LABELS})


@pytest.mark.parametrize(
    ("edit", "said", "unsaid"),
    [
        (certain, "By gender", "flatters"),
        (lambda rows: certain(rows.assign(prediction=rows["label"])), "No held-out clip was", "Listen"),
        (lambda rows: rows.assign(speaker="", gender=""), "speakers are unknown", "By speaker"),
        (lambda rows: rows[rows["fold"] == "0"], "no other fold", "Recall % over folds"),
        (lambda rows: rows[rows["label"] == "joy"], "Calibration", "true-positive"),
        (lambda rows: rows[:1], "1 clips", "true-positive"),
        (lambda rows: pd.concat([rows, rows[:9].assign(fold="again")]), "over 9 folds", "flatters"),
    ],
)
def test_awkward_predictions_still_give_a_report(edit, said, unsaid):
    run = made_up_run(edit=edit)
    content = render(replace(run, curves={"1": {"net": [2.0, np.nan, np.inf]}, "2": {"net": [0.0]}}))
    assert said in Page(content).text and unsaid not in Page(content).text
    assert not re.search(rb"\b(nan|inf)\b", content, re.IGNORECASE)


def test_the_headline_names_its_protocol():
    lopsided = lambda rows: rows[(rows["fold"] != "0") | (rows["label"] == "joy")]  # noqa: E731
    run = made_up_run(protocol="emobox", edit=lopsided)
    scores, text = run.results["heads"]["svm"], Page(render(run)).text
    assert abs(scores["uar_fold_mean"] - scores["uar"]) > 0.002
    assert f"{100 * scores['uar_fold_mean']:.1f}% UAR" in text and "mean over folds" in text
    assert "expect a lower score" in Page(render(made_up_run(protocol="kfold"))).text
    assert "expect a lower score" not in text


def test_the_figures_equal_scikit_learns():
    run = made_up_run(takes=30, edit=lambda rows: rows[5:])
    found, rows = run.diagnosis, run.predictions
    np.testing.assert_array_equal(
        found.confusions["svm"], metrics.confusion_matrix(rows["label"], rows["prediction"])
    )
    for row in found.classes.itertuples():
        true, scores = rows["label"] == row.label, rows[f"p_{row.label}"]
        assert row.auc == pytest.approx(metrics.roc_auc_score(true, scores), abs=1e-5)
        assert row.average_precision == pytest.approx(metrics.average_precision_score(true, scores), abs=1e-5)
        assert row.false_negative_rate == pytest.approx(
            (rows["prediction"][true] != row.label).mean(), abs=1e-6
        )
        roc, curve = (table[table["label"] == row.label] for table in (found.roc, found.precision_recall))
        assert len(roc) <= diagnosis.CURVE_STEPS + 1
        assert metrics.auc(roc["false_positive_rate"], roc["true_positive_rate"]) == pytest.approx(
            row.auc, abs=0.005
        )
        assert metrics.auc(curve["recall"], curve["precision"]) == pytest.approx(
            row.average_precision, abs=0.02
        )
    for column, table in (("speaker", found.speakers), ("gender", found.genders)):
        expected = [
            (len(own), metrics.balanced_accuracy_score(own["label"], own["prediction"]))
            for _, own in rows.groupby(column)
        ]
        np.testing.assert_allclose(table[["clips", "uar"]], expected)
    assert (found.mistakes["label"] != found.mistakes["prediction"]).all()
    assert found.mistakes["confidence"].is_monotonic_decreasing
    assert list(run.table["path"][found.mistakes.index]) == list(found.mistakes["path"])


def test_a_fold_is_calibrated_without_its_own_labels():
    def overconfident(rows):
        sharp = rows.filter(regex="^p_") ** 8
        return rows.assign(**sharp.div(sharp.sum(axis=1), axis=0))

    run = made_up_run(takes=20, edit=overconfident)
    errors = run.diagnosis.calibration_errors
    assert errors["as given"] > 0.12 and errors["calibrated"] < 0.06
    rows, labels = run.predictions, list(LABELS)
    own, probabilities = rows["fold"] == "0", torch.tensor(rows.filter(regex="^p_").to_numpy())
    before = diagnosis._calibrated(rows, labels, probabilities)
    after = diagnosis._calibrated(rows.assign(label=rows["label"].mask(own, "joy")), labels, probabilities)
    assert (before[own] == after[own]).all() and (before[~own] > after[~own]).any()


def test_intervals_hold_the_truth_when_speakers_differ():
    """Speakers' recalls average 0.7. Resampling their clips instead would cover it far too seldom."""
    generator, speakers = np.random.default_rng(0), np.arange(10).repeat(40)
    rows = pd.DataFrame({"path": np.arange(400).astype(str), "speaker": speakers, "label": [0, 1] * 200})
    covered = {"speakers": 0, "clips": 0}
    for _ in range(200):
        wrong = generator.random(400) > generator.beta(7, 3, 10)[speakers]
        drawn = rows.assign(prediction=rows["label"] ^ wrong)
        for interval in map(statistics.interval, (drawn, drawn.assign(speaker=""))):
            covered[interval.unit] += interval.low <= 0.7 <= interval.high
    assert 182 <= covered["speakers"] <= 197 and covered["clips"] < 160


@pytest.mark.parametrize("metric", ["uar", "accuracy", "f1"])
def test_intervals_surround_the_scores_of_results_json(metric):
    run = made_up_run(edit=lambda rows: rows[4:])
    scores = run.results["heads"]["svm"]
    assert statistics.interval(run.predictions, metric).value == pytest.approx(scores[metric])
    over_folds = statistics.interval(run.predictions, metric, fold_mean=True)
    folds = [fold[metric] for fold in scores["folds"].values()]
    assert over_folds.value == pytest.approx(np.mean(folds))
    # With a speaker to a fold, it is Student's interval of the folds' scores.
    assert over_folds.value - over_folds.low == pytest.approx(
        2.365 * np.std(folds, ddof=1) / 8**0.5, rel=0.05
    )


def test_a_box_leaves_outliers_outside_its_whiskers():
    box = charts.box([0.0, 0.5, 0.6, 0.7, 0.8])
    assert [box[key] for key in ("low", "lower", "median", "upper", "high")] == [0.5, 0.5, 0.6, 0.7, 0.8]


def test_a_modulated_tone_lies_where_the_axes_say():
    time = np.arange(32_000, dtype=np.float32) / 16_000
    wave = np.sin(2 * np.pi * 500 * time) * (1 + np.sin(2 * np.pi * 16 * time))
    feature = SpectroTemporalModulation()
    picture = pictures.modulation_map(feature, feature(torch.tensor(wave)[None]))
    drawn = np.array(Image.open(urlopen(charts.heat_map(picture).image)))
    row, column = np.unravel_index(drawn.argmax(), drawn.shape)
    x, y = ({text: share for share, text in axis.ticks.items()} for axis in charts.picture_axes(picture))
    assert (column + 0.5) / 8 == x["16"] and 1 - (row + 0.5) / 97 == pytest.approx(y["500"], abs=0.04)


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_plot_draws_a_recording(voices, tmp_path, suffix, start):
    ser_command("plot", voices["path"][0], "-o", tmp_path / f"a.{suffix}", "--end", 0.5).succeeded()
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_plot_refuses_what_it_cannot_draw(voices, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(800), 16_000)
    ser_command("plot", tmp_path / "quiet.wav").refused("quiet.wav is silent")
    ser_command("plot", tmp_path / "absent.wav").refused("absent.wav")
    ser_command("plot", voices["path"][0], "-o", "a.gif").refused(".png")
    ser_command("plot", voices["path"][0], "--start", 1, "--end", 0.5).refused("--end")
    ser_command("plot", voices["path"][0], "--high", 9000).refused("9000")
