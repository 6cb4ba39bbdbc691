"""`ser compare`."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from ser.errors import UserError, unknown
from ser.evaluation.predictions import read_predictions
from ser.evaluation.results import MODEL, PREDICTIONS, RESULTS, read_results
from ser.reports import evidence, tables
from ser.reports.compare import as_csv, as_text
from ser.reports.comparison_report import SIGNATURE, render_comparison
from ser.reports.rankings import Ranking, rank
from ser.support.files import refuse_anothers, write_whole
from ser.support.progress import say
from ser.support.strings import python_strings

REPORT = "comparison.html"
ELSEWHERE = "Choose another place with --report, or give --no-report."
LAYOUTS = {"terminal": tables.as_terminal, "markdown": tables.as_markdown, "latex": tables.as_latex}


@python_strings()
def compare(arguments: Namespace) -> int:
    metric, baseline = arguments.metric, arguments.baseline
    report = arguments.report or next((path for path in arguments.runs if path.is_dir()), Path()) / REPORT
    if not arguments.no_report:
        refuse_anothers(report, SIGNATURE, ELSEWHERE)
    rankings = _read(arguments.runs)
    if metric and not any(metric in ranking.metrics for ranking in rankings):
        raise unknown("metric for these runs called", metric, set(rankings[0].metrics) - {"rmse", "mae"})
    baseline = baseline and evidence.full_name(baseline, [row for each in rankings for row in each.rows])
    for ranking in rankings:
        if arguments.primary:
            ranking.rows = [row for row in ranking.rows if row.is_primary or row.name == baseline]
        ranking.sort(metric)
        evidence.weigh(ranking, baseline)

    if arguments.format == "csv":
        text = as_csv(rankings)
    else:
        text = as_text(rankings, LAYOUTS[arguments.format]) + "\n"
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
    if not arguments.no_report:
        try:
            write_whole(report, render_comparison(rankings))
        except UserError as error:
            raise UserError(f"{error} {ELSEWHERE}") from None
        say(f"\nReport: {report}")
    return 0


def _read(places: Iterable[Path]) -> list[Ranking]:
    runs, folders, outside = {}, {}, []
    for path in dict.fromkeys(path.resolve() for place in places for path in _find(place)):
        if path.suffix == ".json":
            results = read_results(path)
            runs[results["id"]], folders[results["id"]] = results, path.parent
        else:
            outside.append(path)
    files = {run_id: folder / PREDICTIONS for run_id, folder in folders.items()}
    predictions = {run_id: read_predictions(path) for run_id, path in files.items() if path.exists()}
    rankings = rank(list(runs.values()), predictions)
    for path in outside:
        from ser.reports.outside import join  # it imports torch, which ser's own runs do not need

        join(rankings, path)
    return rankings


def _find(place: Path) -> list[Path]:
    """Each run's results, and each predictions file that has none beside it."""
    if not place.exists():
        raise UserError(f"{place} does not exist.")
    if place.is_file():
        return [place.with_name(RESULTS) if _is_a_runs_own(place) else place]
    files = sorted(path for name in (RESULTS, PREDICTIONS) for path in place.rglob(name))
    files = [path for path in files if path.name != RESULTS or not _is_another_tools(path)]
    found = [
        path
        for path in files
        if (path.name == RESULTS or path.with_name(RESULTS) not in files)
        and not any(part.startswith(".") for part in path.relative_to(place).parts)  # a killed run's draft
    ]
    if not found:
        raise UserError(f"There is no finished run in {place}.")
    return found


def _is_a_runs_own(path: Path) -> bool:
    results = path.with_name(RESULTS)
    return path.name == PREDICTIONS and results.is_file() and not _is_another_tools(results)


def _is_another_tools(results: Path) -> bool:
    """It may keep a results.json of its own. One of ours that is damaged is still refused by name."""
    beside = results.with_name(PREDICTIONS).exists() and not results.with_name(MODEL).exists()
    return beside and not re.search(rb'"(uar|ccc)_fold_mean"', results.read_bytes())
