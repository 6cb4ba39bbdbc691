"""The ready models on unseen corpora: `python benchmarks/ready.py [NAME]` writes their tables."""

import sys
from statistics import mean

import numpy as np
import pandas as pd
import torch
from conditions import CONDITIONS
from records import HELD_BACK, NAMES, with_bounds
from stores import table_of
from tables import fill, markdown

import ser
from ser.data.corpora import CORPORA
from ser.data.store import FeatureStore
from ser.evaluation.predictions import prediction_table
from ser.evaluation.statistics import interval
from ser.inference.model import Model
from ser.inference.ready import READY

UNSEEN = ("ravdess", *HELD_BACK)
SAMPLE = 200  # clips under distortions, equally many from each corpus


class Trial:
    """A model on a corpus's clips of its labels, among which it chooses, as in `ser evaluate`."""

    def __init__(self, model: Model, corpus: str) -> None:
        table = table_of(CORPORA[corpus]())
        self.table = table[table["label"].isin(model.labels)].reset_index(drop=True)
        self.whole, self.model = model, model.among(sorted(set(self.table["label"])))
        turns = self.table.groupby("label").cumcount()
        self.sample = np.argsort(turns.to_numpy(), kind="stable")[: SAMPLE // len(UNSEEN)]
        features = dict(zip(model.pipeline.names, model.pipeline.features, strict=True))
        conditions = {name: make(**settings) for name, (make, settings) in CONDITIONS.items()}
        self.store = FeatureStore(
            self.table, features, model.device, conditions=conditions, tested=self.sample
        )
        self.clean = self.predictions(self.model, np.arange(len(self.table)))

    @torch.no_grad()
    def predictions(self, model: Model, clips: np.ndarray, condition: str | None = None) -> pd.DataFrame:
        scores = model.finished(model.pipeline.classify(self.store.testing(clips, condition))).log().cpu()
        return prediction_table(self.table.iloc[clips], "", "", model.labels, scores)


def uar(rows: pd.DataFrame) -> float:
    return 100 * (rows["label"] == rows["prediction"]).groupby(rows["label"]).mean().mean()


def figures(trial: Trial) -> list[float]:
    """UAR; for women and for men; neutral clips called angry, among all labels; accuracy; confidence."""
    rows = trial.clean
    neutral = trial.predictions(trial.whole, np.flatnonzero(trial.table["label"] == "neutral"))
    return [
        uar(rows),
        *(uar(rows[rows["gender"] == sex]) for sex in ("female", "male")),
        100 * (neutral["prediction"] == "anger").mean(),
        100 * (rows["label"] == rows["prediction"]).mean(),
        100 * rows.filter(regex="^p_").max(axis=1).mean(),
    ]


def scores(trials: dict[str, Trial]) -> str:
    def shown(values: pd.Series) -> list[str]:
        return ["–" if pd.isna(each) else f"{each:.1f}" for each in values]

    table = pd.DataFrame({corpus: figures(trial) for corpus, trial in trials.items()})
    rows = [
        [
            NAMES[corpus],
            len(trial.model.labels),
            with_bounds(interval(trial.clean)),
            *shown(table[corpus])[1:],
        ]
        for corpus, trial in trials.items()
    ]
    rows.append(["**mean**", "", *shown(table.mean(axis=1, skipna=False))])
    header = ["corpus", "labels", "UAR", "women", "men", "neutral called angry", "accuracy", "confidence"]
    return markdown(header, rows)


def distortions(trials: dict[str, Trial]) -> str:
    clean, *others = (
        mean(uar(trial.predictions(trial.model, trial.sample, name)) for trial in trials.values())
        for name in (None, *CONDITIONS)
    )
    header = ["clean", *(name.replace("_", " ") for name in CONDITIONS), "mean share kept"]
    return markdown(header, [[*(f"{each:.1f}" for each in (clean, *others)), f"{mean(others) / clean:.1%}"]])


def alerts(trials: dict[str, Trial]) -> str:
    """The model's own thresholds for 5% false alarms, on all these clips."""
    rows = pd.concat(each.predictions(each.whole, np.arange(len(each.table))) for each in trials.values())
    lines: list[list[str]] = [["false alarms"], ["recall"]]
    for label, (_, alert) in (own := next(iter(trials.values())).whole.info["alerts"]).items():
        raised = (rows[f"p_{label}"] > alert["threshold"]).groupby((rows["label"] == label).to_numpy()).mean()
        for line, share in zip(lines, raised, strict=True):
            line.append(f"{share:.1%}")
    return markdown(["", *own], lines)


if __name__ == "__main__":
    for model_name in sys.argv[1:] or READY:
        loaded = ser.load(model_name, device="auto")
        found = {corpus: Trial(loaded, corpus) for corpus in UNSEEN}
        for table_from in (scores, distortions, alerts):
            fill("ready.md", f"{model_name} {table_from.__name__}", table_from(found))
