"""Thresholds for alerts keep their rate of false alarms on new clips."""

import numpy as np
import pytest
from support import predictions_of, probabilities, results_of, ser_command

import ser
from ser.evaluation.alerts import alerts


def two_classes(own, others):
    scores = np.array([*own, *others])
    return np.stack([scores, 1 - scores], axis=1), np.repeat([0, 1], [len(own), len(others)]), ["a", "b"]


def test_a_worked_example():
    one, five = alerts(*two_classes([0.995, 0.97, 0.95, 0.2], np.arange(1, 100) / 100))["a"]
    assert one == {"false_alarms": 0.01, "threshold": 0.99, "recall": 0.25}
    assert five == {"false_alarms": 0.05, "threshold": 0.95, "recall": 0.5}


def test_too_few_clips_give_no_threshold():
    one, five = alerts(*two_classes([0.9], np.linspace(0, 0.5, 19)))["a"]
    assert one["threshold"] is None and one["recall"] is None
    assert (five["threshold"], five["recall"]) == (0.5, 1)
    assert alerts(*two_classes([0.9], []))["a"][1]["threshold"] is None


def test_a_threshold_has_the_digits_that_it_needs():
    five = alerts(*two_classes([0.99999971], [0.99999962, *[0.1] * 18]))["a"][1]
    assert (five["threshold"], five["recall"]) == (0.9999997, 1)


def test_new_clips_raise_false_alarms_at_the_rate_or_less():
    random = np.random.default_rng(0)
    found = [alerts(*two_classes([1.0], random.random(120)))["a"] for _ in range(2000)]
    for column, rate in enumerate((0.01, 0.05)):
        assert 0.75 * rate < 1 - np.mean([each[column]["threshold"] for each in found]) < 1.03 * rate


def test_thresholds_are_on_the_probabilities_that_predict_prints(trained):
    table, info = predictions_of(trained).query("head == 'gamma_ecoc'"), ser.load(trained).info
    printed = probabilities(table) ** (1 / info["temperature"])
    printed /= printed.sum(axis=1, keepdims=True)
    shown, report = ser_command("info", trained).succeeded().out, (trained / "report.html").read_text()
    assert info["alerts"] == results_of(trained)["alerts"] and "too few clips" in shown
    for scores, (label, (_, five)) in zip(printed.T, info["alerts"].items(), strict=True):
        raised, is_own = scores > five["threshold"], table["label"] == label
        assert raised[~is_own].mean() <= 0.05 and raised[is_own].mean() == pytest.approx(five["recall"])
        assert str(five["threshold"]) in shown and f"<td>{five['threshold']}</td>" in report
