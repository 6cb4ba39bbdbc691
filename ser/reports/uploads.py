"""A finished run as the values, tables and charts that W&B shows."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import wandb

from ser import SAMPLE_RATE
from ser.reports.measures import main_metric, metrics_of
from ser.reports.summary import data_title, describe_protocol, headline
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
TABLES = ("heads", "classes", "folds", "speakers", "genders", "mistakes", "ratings", "breakdown")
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
    main = main_metric(results)
    heads = {
        head: {metric: headline(results, head, metric) for metric in metrics_of(results)}
        | {f"{main}_fold_mean": own[f"{main}_fold_mean"]}
        | {
            f"{key}/{name}": each[key]
            for name, each in own.get("ratings", {}).items()
            for key in metrics_of(results)
        }
        | {f"votes/{key}": value for key, value in own.get("votes", {}).items() if isinstance(value, float)}
        for head, own in results["heads"].items()
    }
    return (
        {f"{head}/{metric}": value for head, figures in heads.items() for metric, value in figures.items()}
        | heads[results["primary"]]
        | {f"{main}_low": interval.low, f"{main}_high": interval.high}
        | {"target": results.get("target", "classes")}
        | {key: names(results)["run"][key] for key in ("protocol", "shares_speakers")}
    )


def media(run: "FinishedRun", report: Path, with_audio: bool) -> dict[str, Any]:
    found, primary = dict(vars(run.diagnosis)), run.results["heads"][run.results["primary"]]
    if "confusions" in found:
        counts = found["confusions"][run.results["primary"]].rename_axis(index="label", columns="prediction")
        found["confusion"] = counts.stack().reset_index(name="clips")
    rated = primary.get("ratings") or primary.get("votes", {}).get("shares", {})
    found["ratings"] = pd.DataFrame([{"rating": name, **figures} for name, figures in rated.items()])
    groups = run.results.get("breakdown", {})
    found["breakdown"] = pd.DataFrame([{"column": name, **each} for name in groups for each in groups[name]])
    items: dict[str, Any] = {
        REPORT_KEY: wandb.Html(report.read_text("utf-8"), inject=False, data_is_not_path=True)
    }
    items |= {name: _table(found[name]) for name in TABLES if len(found.get(name, ()))}
    for name, chart in CHARTS.items():
        if len(found.get(name, ())):
            items[name] = wandb.plot_table(chart.preset, _table(found[name]), chart.fields, chart.strings)
    for name, pairs in found["pairs"].items():
        table = wandb.Table(["true", "predicted"], pairs.tolist())
        items[f"scatter/{_key(name)}"] = wandb.plot.scatter(table, "true", "predicted", name)
    if with_audio and len(found["mistakes"]):
        items["mistakes_audio"] = _audio(run)
    return items


def model(results: Results, path: Path) -> wandb.Artifact:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{results['data']['name']}-{results['method']}")[:100]
    scored = {metric: headline(results, results["primary"], metric) for metric in metrics_of(results)}
    artifact = wandb.Artifact(name, type="model", metadata=names(results)["run"] | scored)
    artifact.add_file(str(path))
    return artifact


def _key(name: str) -> str:
    """W&B makes a file's name of it."""
    return re.sub(r"[^\w-]", "_", name)


def _table(table: pd.DataFrame) -> wandb.Table:
    cells = table.astype(object).where(table.notna(), None)
    return wandb.Table(list(table), cells.to_numpy().tolist())


def _audio(run: "FinishedRun") -> list[wandb.Audio]:
    from ser.data.table import recordings

    mistakes = run.diagnosis.mistakes
    caption = (
        "{path}: {label}, taken for {prediction}"
        if "label" in mistakes
        else "{path}: {rating} {rated:g}, not {predicted:g}"
    )
    captions = map(caption.format_map, mistakes.to_dict("records"))
    return [
        wandb.Audio(recording.read().wave().clip(-1, 1), SAMPLE_RATE, caption)
        for recording, caption in zip(recordings(run.table.loc[mistakes.index]), captions, strict=True)
    ]
