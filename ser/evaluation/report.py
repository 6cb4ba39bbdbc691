"""A run's report."""

import html

from ser.evaluation.finished import FinishedRun
from ser.evaluation.summary import run_summary


def render(run: FinishedRun) -> bytes:
    return f"<meta charset=utf-8><pre>{html.escape(run_summary(run.results))}</pre>".encode()
