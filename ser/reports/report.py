"""report.html: one run in one page."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ser import SAMPLE_RATE
from ser.audio.recording import Recording
from ser.data.table import name_of, recordings
from ser.errors import BadAudio
from ser.features.cochlea import AuditorySpectrogram
from ser.features.modulation import SpectroTemporalModulation
from ser.parts.targets import MERITS
from ser.reports import charts, pictures
from ser.reports.charts import Line, Plot, percent_axis
from ser.reports.diagnosis import LabelDiagnosis
from ser.reports.finished import FinishedRun
from ser.reports.measures import metrics_of
from ser.reports.pages import render_page
from ser.reports.summary import ALERTS, alert_rows
from ser.reports.variants import method_title
from ser.support.strings import python_strings

EXAMPLE_SECONDS = 4


@python_strings()
def render(run: FinishedRun) -> bytes:
    found, (metric, *others) = run.diagnosis, metrics_of(run.results)
    is_labelled = isinstance(found, LabelDiagnosis)
    return render_page(
        "labels.html" if is_labelled else "ratings.html",
        results=run.results,
        method=method_title(run.results),
        found=found,
        metric=metric,
        metrics=[*others, metric],
        own=found.heads.set_index("head").loc[run.results["primary"]].to_dict(),
        scatters={
            name: charts.scatter("share" if is_labelled else "rated", own)
            for name, own in found.pairs.items()
        },
        links=list(map(_link, recordings(run.table.loc[found.mistakes.index]))),
        losses=_losses(run.curves, run.results.get("target", "classes")),
        example=_example(run),
        alerts=(alerts := run.results.get("alerts")) and alert_rows(alerts),
        about_alerts=ALERTS,
        maps=[
            pictures.label_maps(feature, run.values[name], run.table["label"])
            for name, feature in run.features.items()
            if is_labelled and isinstance(feature, SpectroTemporalModulation)
        ],
        **(_curves(found) if isinstance(found, LabelDiagnosis) else {}),
    )


def _link(clip: Recording) -> str:
    """A browser plays only the stretch that the fragment names."""
    times = "" if clip.start is None and clip.end is None else f"#t={clip.start or 0:.3f}"
    return (
        Path(str(clip.source)).absolute().as_uri() + times + ("" if clip.end is None else f",{clip.end:.3f}")
    )


def _curves(found: LabelDiagnosis) -> dict[str, Plot]:
    labels, kinds = list(next(iter(found.confusions.values()))), list(found.calibration_errors)
    return {
        "roc": Plot(
            percent_axis("false-positive rate %"),
            percent_axis("true-positive rate %"),
            _lines(found.roc, labels),
            diagonal=True,
        ),
        "precision_recall": Plot(
            percent_axis("recall %"), percent_axis("precision %"), _lines(found.precision_recall, labels)
        ),
        "reliability": Plot(
            percent_axis("confidence %"),
            percent_axis("accuracy %"),
            _lines(found.reliability, kinds, dots=True),
            diagonal=True,
        ),
    }


def _lines(table: pd.DataFrame, names: list[str], dots: bool = False) -> list[Line]:
    """From the first three columns: a name, x and y. A name keeps its colour from plot to plot."""
    return [
        charts.styled(names.index(name), name, points.iloc[:, 1:3].to_numpy().tolist(), dots)
        for name, points in table.groupby(table.columns[0], sort=False)
    ]


def _losses(curves: Mapping[str, Mapping[str, list[float]]], target: str) -> dict[str, Plot]:
    """For each network, a faint line for each fold, and their mean."""
    plots = {}
    for network in dict.fromkeys(name for networks in curves.values() for name in networks):
        table = pd.DataFrame(
            {fold: pd.Series(each[network]) for fold, each in curves.items() if network in each}
        )
        table = table.where(np.isfinite(table)).set_axis(table.index + 1)
        if table.isna().all(axis=None):
            continue
        colour, single = charts.COLOURS[0], len(table) == 1
        lines = [
            Line(f"fold {fold}", list(loss.dropna().items()), colour, faint=True)
            for fold, loss in table.items()
        ]
        lines.append(Line("mean", list(table.mean(axis=1).dropna().items()), colour, dots=single))
        x = charts.number_axis("epoch", 0, len(table), least_step=1)
        title = f"development {MERITS[target]}" if network.endswith("_dev") else "training loss"
        y = charts.number_axis(title, min(0, table.min(axis=None)), max(0, 1.05 * table.max(axis=None)))
        plots[network] = Plot(x, y, lines)
    return plots


def _example(run: FinishedRun) -> dict[str, object] | None:
    """The spectrogram of the clip of median length, if the method computes one."""
    modules = (module for feature in run.features.values() for module in feature.modules())
    front_end = next((module for module in modules if isinstance(module, AuditorySpectrogram)), None)
    if front_end is None:
        return None
    clip = run.table.sort_values("seconds", kind="stable").iloc[[len(run.table) // 2]]
    (recording,) = recordings(clip)
    try:
        wave = recording.read().wave()[: EXAMPLE_SECONDS * SAMPLE_RATE]
    except BadAudio:  # moved or changed since its features were computed
        return None
    return {
        "name": name_of(recording),
        "label": clip["label"].item(),
        "picture": pictures.spectrogram(front_end, wave),
    }
