"""Runs every score of docs/records.md and writes its tables.

`python benchmarks/records.py RUNS_FOLDER [table ...]` reuses the runs that are finished in that folder.
"""

import sys
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import pandas as pd
import torch
from tables import fill, markdown, sweep

from ser.evaluation.predictions import read_predictions
from ser.evaluation.statistics import Interval, interval, paired_test

PAGE = "records.md"
DEVELOPMENT = {"berlin": "Berlin", "ravdess": "RAVDESS"}
HELD_BACK = {"savee": "SAVEE", "emovo": "EMOVO", "urdu": "URDU"}
NAMES = {data: f"{name} (development)" for data, name in DEVELOPMENT.items()} | HELD_BACK
# Ma et al., 2024: for each corpus, the best of ten pretrained encoders.
RECORDS = {"berlin": 92.6, "ravdess": 75.3, "savee": 75.8, "emovo": 57.8, "urdu": 88.4}

RECIPES = {
    "`best`": "method=best",
    "`adapt` ‡": "method=adapt",
}
SECOND_ENCODER = (
    "'+method.branches.small={feature:{_target_:ser.features.encoder.PretrainedEncoder,"
    "encoder:openai/whisper-small,layers:[3,4,5,6,7,8],detect:true,pinned:${pinned}},"
    "stages:{balance:{_target_:ser.stages.balance.Balance,weights:[1,1,1,1,1,1]}}}' "
    "+method.branches.encoder.stages.balance.weights=[12]"
)
VARIANTS = {
    "`best`": "method=best",
    "without copies": "method=best augment=[]",
    "without copies, and with `whisper-small`'s features too": f"method=best augment=[] {SECOND_ENCODER}",
    "fused with `auditory` (`best_fused`)": "method=best_fused",
}
FINE_TUNED = (
    "method=finetune method.encoder=openai/whisper-large-v3-turbo method.layers=[12,14,16,18,20,22,24] "
    "trainer=gpu trainer.precision=bf16-mixed trainer.checkpoint_seconds=3600"
)
FINE_TUNINGS = {"fine-tuned whole": FINE_TUNED, "fine-tuned through LoRA": f"{FINE_TUNED} method.lora=16"}
THREE_FOLDS = "protocol.folds=3"
SIGNIFICANT = 0.05


class Run(NamedTuple):
    results: dict[str, Any]
    predictions: pd.DataFrame

    def uar(self, fold_mean: bool = False) -> Interval:
        return interval(self.predictions, fold_mean=fold_mean)


def runs(folder: Path, overrides: str) -> list[Run]:
    return [
        Run(results, read_predictions(run / "predictions.csv")) for run, results in sweep(folder, overrides)
    ]


def by_corpus(folder: Path, corpora: dict[str, str], overrides: str) -> dict[str, Run]:
    found = runs(folder, f"data={','.join(corpora)} {overrides}")
    return {run.results["data"]["name"]: run for run in found}


def with_bounds(score: Interval) -> str:
    return f"{100 * score.value:.1f} ({100 * score.low:.1f} to {100 * score.high:.1f})"


def emobox(folder: Path) -> str:
    rows: list[list[str]] = [
        ["the record", *(f"{each:.1f}" for each in (*RECORDS.values(), mean(RECORDS.values())))]
    ]
    for name, recipe in RECIPES.items():
        corpora = {data: NAMES[data] for data in NAMES if data != "berlin" or "adapt" not in recipe}
        found = by_corpus(folder, corpora, f"{recipe} protocol=emobox")
        scores = {data: run.uar(fold_mean=True) for data, run in found.items()}
        average = (
            f"{mean(100 * each.value for each in scores.values()):.1f}" if len(scores) == len(NAMES) else "–"
        )
        rows.append(
            [name, *(with_bounds(scores[data]) if data in scores else "–" for data in NAMES), average]
        )
    return markdown(["", *NAMES.values(), "mean"], rows)


def cross_corpus(folder: Path) -> str:
    rows, methods = [], ("best", "auditory")
    for train, tested in [(["ravdess"], ["berlin"]), (["berlin"], ["ravdess"]), (DEVELOPMENT, HELD_BACK)]:
        overrides = (
            f"data={','.join(tested)} method={','.join(methods)} "
            f"protocol=cross_corpus 'protocol.train=[{','.join(train)}]'"
        )
        found = {(run.results["data"]["name"], run.results["method"]): run for run in runs(folder, overrides)}
        for data in tested:
            emotions = found[data, "best"].predictions["label"].nunique()
            scores = (with_bounds(found[data, method].uar()) for method in methods)
            rows.append([NAMES[data], " and ".join(DEVELOPMENT[name] for name in train), emotions, *scores])
    return markdown(["tested on", "trained on", "emotions", *(f"`{method}`" for method in methods)], rows)


def against(run: Run, base: Run) -> str:
    test = paired_test(run.predictions, base.predictions)
    change = f" ({100 * test.difference:+.1f}{'†' * (test.p < SIGNIFICANT)})"
    return f"{100 * run.uar().value:.1f}" + change * (run is not base)


def trials(folder: Path) -> str:
    found = {name: by_corpus(folder, DEVELOPMENT, f"{each} {THREE_FOLDS}") for name, each in VARIANTS.items()}
    rows = [
        [name, *(against(own[data], found["`best`"][data]) for data in DEVELOPMENT)]
        for name, own in found.items()
    ]
    return markdown(["recipe", *DEVELOPMENT.values()], rows)


def fine_tuning(folder: Path) -> str:
    """It needs a GPU."""
    (base,) = runs(folder, f"data=ravdess method=best {THREE_FOLDS}")
    tuned = [runs(folder, f"data=ravdess {each} {THREE_FOLDS}")[0] for each in FINE_TUNINGS.values()]
    return markdown(["frozen (`best`)", *FINE_TUNINGS], [[against(run, base) for run in (base, *tuned)]])


TABLES = {table.__name__: table for table in (emobox, cross_corpus, trials, fine_tuning)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - TABLES.keys():
        sys.exit(f"{__doc__}The tables are {', '.join(TABLES)}.")
    for name in sys.argv[2:] or [
        each for each in TABLES if each != "fine_tuning" or torch.cuda.is_available()
    ]:
        fill(PAGE, name, TABLES[name](Path(sys.argv[1])))
