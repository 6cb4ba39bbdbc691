"""comparison.html: many runs in one page."""

from collections.abc import Sequence
from statistics import mean

import ser
from ser.reports.compare import by_metric, overview, ranking_table
from ser.reports.evidence import ALPHA, MOST_ROWS_ALL_TESTED
from ser.reports.pages import render_page
from ser.reports.rankings import Ranking, Row

# Every release's page matches it.
SIGNATURE = rb"\A<!doctype html>.*?<title>Comparison by [\w ]+</title>.*<footer>ser [^<]+</footer>"


def render_comparison(rankings: Sequence[Ranking]) -> bytes:
    return render_page(
        "comparison.html",
        metrics=[same[0].metric for same in by_metric(rankings)],
        overviews=[overview(same) for same in by_metric(rankings) if len(same) > 1],
        rankings=[
            (each, ranking_table(each), [_bar(row, each.metric) for row in each.rows]) for each in rankings
        ],
        alpha=ALPHA,
        most_rows=MOST_ROWS_ALL_TESTED,
        version=ser.__version__,
    )


def _bar(row: Row, metric: str) -> list[float]:
    """The score, and the ends of its interval."""
    score = mean(row.scores(metric))
    return [score, row.interval.low, row.interval.high] if row.interval else [score] * 3
