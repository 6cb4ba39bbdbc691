"""comparison.html: many runs in one page."""

from collections.abc import Sequence
from statistics import mean

import ser
from ser.reports.compare import overview, ranking_table
from ser.reports.evidence import ALPHA, MOST_ROWS_ALL_TESTED
from ser.reports.pages import render_page
from ser.reports.rankings import Ranking, Row

# Every release's page matches it.
SIGNATURE = rb"\A<!doctype html>.*?<title>Comparison by \w+</title>.*<footer>ser [^<]+</footer>"


def render_comparison(rankings: Sequence[Ranking], metric: str) -> bytes:
    return render_page(
        "comparison.html",
        metric=metric,
        overview=overview(rankings, metric) if len(rankings) > 1 else None,
        rankings=[
            (each, ranking_table(each, metric), [_bar(row, metric) for row in each.rows]) for each in rankings
        ],
        alpha=ALPHA,
        most_rows=MOST_ROWS_ALL_TESTED,
        version=ser.__version__,
    )


def _bar(row: Row, metric: str) -> list[float]:
    """The score, and the ends of its interval."""
    score = mean(row.scores(metric))
    return [score, row.interval.low, row.interval.high] if row.interval else [score] * 3
