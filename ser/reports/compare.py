"""Rankings as tables: method by corpus, and one table for each ranking."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import mean, stdev

from ser.reports.measures import NOTHING, difference, heading, shown
from ser.reports.rankings import Ranking, Row, rank
from ser.reports.summary import describe_protocol
from ser.reports.tables import Table, as_terminal
from ser.reports.variants import Results, grouped
from ser.support.spreadsheet import to_csv

SPREAD_NOTE = "± is the standard deviation over seeds."
IDLE_SEED_NOTE = "Runs whose seed changed nothing count as one"
SHARED_NOTE = "† Speakers are, or may be, in both training and test, which flatters a score."
ESTIMATED_NOTE = "† Where speakers were estimated from the voices, one may be in both training and test."


def comparison(runs: Sequence[Results]) -> str:
    """The scores of a sweep, for a terminal."""
    return as_text(rank(runs), as_terminal)


def as_text(rankings: Sequence[Ranking], show: Callable[[Table], str]) -> str:
    first = [overview(same) for same in by_metric(rankings) if len({ranking.name for ranking in same}) > 1]
    return "\n\n".join(map(show, [*first, *map(ranking_table, rankings)]))


def by_metric(rankings: Sequence[Ranking]) -> list[list[Ranking]]:
    return grouped(rankings, lambda ranking: ranking.metric)


def mean_and_spread(scores: Sequence[float], metric: str) -> str:
    spread = f" ± {shown(stdev(scores), metric)}" if len(scores) > 1 else ""
    return shown(mean(scores), metric) + spread


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def overview(rankings: Sequence[Ranking]) -> Table:
    """A column for each ranking, all of one metric. Rows go by their names: columns do not compare."""
    metric = rankings[0].metric
    columns = [{(row.method, row.head): row.scores(metric) for row in each.rows} for each in rankings]
    names = sorted({name for column in columns for name in column})
    titles = [each.name + " †" * each.protocol["shares_speakers"] for each in rankings]
    titles = [
        f"{title} ({titles[: at + 1].count(title)})" if titles.count(title) > 1 else title
        for at, title in enumerate(titles)
    ]
    rows = [
        [*name, *(mean_and_spread(column[name], metric) if name in column else NOTHING for column in columns)]
        for name in names
    ]
    best = frozenset(
        (names.index(name), 2 + at)
        for at, column in enumerate(columns)
        for name, scores in column.items()
        if len(column) > 1 and shown(mean(scores), metric) == shown(max(map(mean, column.values())), metric)
    )
    notes = [
        f"{title}: {describe_protocol(each.protocol)}." for title, each in zip(titles, rankings, strict=True)
    ]
    marked = [each.protocol for each in rankings if each.protocol["shares_speakers"]]
    notes += sorted({ESTIMATED_NOTE if each.get("speakers_estimated") else SHARED_NOTE for each in marked})
    notes += _seed_notes([row for each in rankings for row in each.rows])
    header = ["method", "head", *titles]
    return Table(f"{heading(metric)} by method and corpus", header, rows, "", notes, 2, best)


def ranking_table(ranking: Ranking) -> Table:
    metric = ranking.metric
    others = [key for key in ranking.metrics if key != metric]
    columns: dict[str, Callable[[Row], str]] = {
        "method": lambda row: row.method,
        "head": lambda row: row.head,
        "runs": lambda row: str(len(row.runs)),
        heading(metric): _score_cell(metric),
    }
    if any(row.interval for row in ranking.rows):
        columns["interval"] = partial(_interval_cell, metric)
    if any(row.tests for row in ranking.rows):
        columns |= {"Δ": partial(_difference_cell, metric), "p": _p_cell}
    columns |= {heading(key): _score_cell(key) for key in others}
    rows = [[cell(row) for cell in columns.values()] for row in ranking.rows]
    notes = _seed_notes(ranking.rows) + ranking.notes
    return Table(ranking.title, list(columns), rows, describe_protocol(ranking.protocol), notes, 2)


def _seed_notes(rows: Sequence[Row]) -> list[str]:
    idle = ", ".join(sorted({row.name for row in rows if row.has_idle_seeds}))
    has_spread = any(len(row.runs) > 1 for row in rows)
    return [SPREAD_NOTE] * has_spread + [f"{IDLE_SEED_NOTE}: {idle}."] * bool(idle)


def _score_cell(metric: str) -> Callable[[Row], str]:
    return lambda row: mean_and_spread(row.scores(metric), metric)


def _interval_cell(metric: str, row: Row) -> str:
    if not row.interval:
        return NOTHING
    return ("–" if row.interval.low >= 0 else " to ").join(
        shown(end, metric) for end in (row.interval.low, row.interval.high)
    )


def _difference_cell(metric: str, row: Row) -> str:
    if row.reference is row:
        return "reference"
    return difference(row.test.difference, metric) if row.test else NOTHING


def _p_cell(row: Row) -> str:
    return p_value(row.test.p) if row.test else NOTHING


def as_csv(rankings: Sequence[Ranking]) -> str:
    """A line for each row of each ranking, with scores as fractions."""
    records = [dict(_record(ranking, row)) for ranking in rankings for row in ranking.rows]
    header = dict.fromkeys(key for record in records for key in record)
    return to_csv([header, *(map(record.get, header) for record in records)])


def _record(ranking: Ranking, row: Row) -> Iterator[tuple[str, object]]:
    metric = ranking.metric
    yield "data", ranking.name
    yield "protocol", describe_protocol(row.runs[0]["protocol"])
    yield "shares_speakers", str(ranking.protocol["shares_speakers"]).lower()
    yield from {"method": row.method, "head": row.head, "runs": len(row.runs)}.items()
    for key in ranking.metrics:
        scores = row.scores(key)
        yield key, round(mean(scores), 6)
        yield f"{key}_sd", round(stdev(scores), 6) if len(scores) > 1 else None
    yield f"{metric}_low", row.interval and round(row.interval.low, 6)
    yield f"{metric}_high", row.interval and round(row.interval.high, 6)
    yield "resampled", row.interval and row.interval.unit
    yield "reference", row.reference and row.reference.name
    yield "difference", row.test and round(row.test.difference, 6)
    yield "holm_p", row.test and round(row.test.p, 6)
    yield "note", f"{IDLE_SEED_NOTE}." * row.has_idle_seeds
