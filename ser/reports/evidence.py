"""Intervals and paired tests for a ranking, among the rows that share their test clips."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import comb

from ser.errors import unknown
from ser.evaluation import statistics
from ser.evaluation.predictions import tested_clips
from ser.evaluation.tallies import Metric
from ser.reports.compare import p_value
from ser.reports.measures import METRICS
from ser.reports.rankings import Ranking, Row
from ser.reports.variants import encoder_title

ALPHA = 0.05
MOST_ROWS_ALL_TESTED = 12  # past this, only the reference's pairs are tested and the others count as p = 1


def is_baseline(row: Row, baseline: str) -> bool:
    """A method alone stands for its primary head."""
    return baseline == row.name or (baseline == row.method and row.is_primary)


def full_name(baseline: str, rows: Sequence[Row]) -> str:
    """A baseline may be named without its encoder, where that leaves one method."""
    if any(is_baseline(row, baseline) for row in rows):
        return baseline
    names = {
        name
        for row in rows
        for name in [row.name, *[row.method] * row.is_primary]
        if name.replace(encoder_title(row.runs[0]), "", 1) == baseline
    }
    if len(names) != 1:
        raise unknown("baseline", baseline, {shlex.quote(row.name) for row in rows})
    return names.pop()


def weigh(ranking: Ranking, baseline: str | None = None) -> None:
    """Fills in the rows' intervals and tests, and notes how to read them. The rows must be sorted."""
    families, metric = defaultdict(list), ranking.metric
    for row in ranking.rows:
        clips = {tested_clips(table, ranking.fold_mean) for table in row.predictions}
        if len(row.predictions) < len(row.runs):
            ranking.notes.append(f"{row.name} has no interval or test: its predictions.csv is missing.")
        elif len(clips) > 1:
            ranking.notes.append(f"{row.name} has no interval or test: its seeds were tested on other clips.")
        else:
            row.interval = statistics.interval(row.predictions, metric, ranking.fold_mean)
            families[clips.pop()].append(row)
    for words in dict.fromkeys(row.interval.description for row in ranking.rows if row.interval):
        ranking.notes.append(f"The {METRICS[metric]} has a {words}.")
    if len(families) > 1:
        ranking.notes.append(
            f"These rows were tested on {len(families)} different sets of clips. No test crosses sets."
        )
    for rows in families.values():
        if len(rows) > 1:
            ranking.notes += _test(rows, metric, ranking.fold_mean, baseline)


def _test(rows: Sequence[Row], metric: Metric, fold_mean: bool, baseline: str | None) -> list[str]:
    planned = next((row for row in rows if baseline and is_baseline(row, baseline)), None)
    reference = planned or rows[0]
    # The top row is known only after looking, so every pair counts as tried.
    tried = len(rows) - 1 if planned else comb(len(rows), 2)
    pairs = [(reference, row) for row in rows if row is not reference]
    if not planned and len(rows) <= MOST_ROWS_ALL_TESTED:
        pairs = list(combinations(rows, 2))
    tests = [
        statistics.paired_test(one.predictions, other.predictions, metric, fold_mean) for one, other in pairs
    ]
    corrected = statistics.holm([test.p for test in tests] + [1.0] * (tried - len(tests)))
    for (one, other), test, p in zip(pairs, tests, corrected, strict=False):
        one.tests[other] = replace(test, p=p)
        other.tests[one] = replace(test, p=p, difference=-test.difference)
    for row in rows:
        row.reference = reference

    unit, units = tests[0].unit, tests[0].units
    correction = f", with Holm's correction for {tried} pairs" * (tried > 1)
    notes = [f"Δ and p: against {reference.name}, by a paired test over {units} {unit}{correction}."]
    if (least := min(1.0, tried * statistics.least_p(units))) > ALPHA:
        fewer = " Test fewer pairs, with --primary or --baseline." * (statistics.least_p(units) <= ALPHA)
        notes.append(f"With so few {unit}, no p can be below {p_value(least)}.{fewer}")
    return notes
