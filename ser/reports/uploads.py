"""A finished run as the values, tables and charts that W&B shows."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import wandb

from ser import SAMPLE_RATE
from ser.reports.summary import METRICS, data_title, describe_protocol, headline
from ser.reports.variants import Results, method_title

if TYPE_CHECKING:
    from ser.reports.finished import FinishedRun


class Chart(NamedTuple):
    preset: str  # one of W&B's own Vega charts
    fields: dict[str, str]  # the preset's field -> the table's column
    strings: dict[str, str]


def _lines(title: str, x: str, y: str, series: str) -> Chart:
    titles = {"title": title, "x-axis-title": x.replace("_", " "), "y-axis-title": y.replace("_", " ")}
    return Chart("wandb/area-under-curve/v0", {"x": x, "y": y, "class": series}, titles)


CHARTS = {
    "confusion": Chart(
        "wandb/confusion_matrix/v1",
        {"Actual": "label", "Predicted": "prediction", "nPredictions": "clips"},
        {"title": "Confusion matrix"},
    ),
    "roc": _lines("ROC", "false_positive_rate", "true_positive_rate", "label"),
    "precision_recall": _lines("Precision and recall", "recall", "precision", "label"),
    "reliability": _lines("Calibration", "confidence", "accuracy", "probabilities"),
}
TABLES = ("heads", "classes", "folds", "speakers", "genders", "mistakes")
REPORT_KEY = "report"


def names(results: Results) -> dict[str, Any]:
    """What runs are grouped and filtered by."""
    return {
        "run": {
            "id": results["id"],
            "data": data_title(results["data"]),
            "method": method_title(results),
            "head": results["primary"],
            "protocol": describe_protocol(results["protocol"]),
            "shares_speakers": results["protocol"]["shares_speakers"],
            "seed": results["seed"],
        }
    }


def scores(run: "FinishedRun") -> dict[str, Any]:
    """The primary head's under plain names, and each head's under its own."""
    results, interval = run.results, run.diagnosis.interval
    heads = {
        head: {metric: headline(results, head, metric) for metric in METRICS}
        | {"uar_fold_mean": own["uar_fold_mean"]}
        for head, own in results["heads"].items()
    }
    return (
        {f"{head}/{metric}": value for head, figures in heads.items() for metric, value in figures.items()}
        | heads[results["primary"]]
        | {"uar_low": interval.low, "uar_high": interval.high}
        | {key: names(results)["run"][key] for key in ("protocol", "shares_speakers")}
    )


def media(run: "FinishedRun", report: Path, with_audio: bool) -> dict[str, Any]:
    found = vars(run.diagnosis)
    counts = found["confusions"][run.results["primary"]].rename_axis(index="label", columns="prediction")
    found = found | {"confusion": counts.stack().reset_index(name="clips")}
    items: dict[str, Any] = {
        REPORT_KEY: wandb.Html(report.read_text("utf-8"), inject=False, data_is_not_path=True)
    }
    items |= {name: _table(found[name]) for name in TABLES if len(found[name])}
    for name, chart in CHARTS.items():
        if len(found[name]):
            items[name] = wandb.plot_table(chart.preset, _table(found[name]), chart.fields, chart.strings)
    if with_audio and len(found["mistakes"]):
        items["mistakes_audio"] = _audio(run)
    return items


def model(results: Results, path: Path) -> wandb.Artifact:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{results['data']['name']}-{results['method']}")[:100]
    scored = {metric: headline(results, results["primary"], metric) for metric in METRICS}
    artifact = wandb.Artifact(name, type="model", metadata=names(results)["run"] | scored)
    artifact.add_file(str(path))
    return artifact


def _table(table: pd.DataFrame) -> wandb.Table:
    cells = table.astype(object).where(table.notna(), None)
    return wandb.Table(list(table), cells.to_numpy().tolist())


def _audio(run: "FinishedRun") -> list[wandb.Audio]:
    from ser.data.table import recordings

    mistakes = run.diagnosis.mistakes
    captions = (f"{row.path}: {row.label}, taken for {row.prediction}" for row in mistakes.itertuples())
    return [
        wandb.Audio(recording.read().wave().clip(-1, 1), SAMPLE_RATE, caption)
        for recording, caption in zip(recordings(run.table.loc[mistakes.index]), captions, strict=True)
    ]
