"""Runs every score of docs/records.md and writes its tables.

`python benchmarks/records.py RUNS_FOLDER [table ...]` reuses the runs that are finished in that folder.
"""

import sys
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import pandas as pd
from tables import fill, markdown, sweep

from ser.evaluation.predictions import read_predictions
from ser.evaluation.statistics import Interval, interval, paired_test

PAGE = "records.md"
DEVELOPMENT = {"berlin": "Berlin", "ravdess": "RAVDESS"}
HELD_BACK = {"savee": "SAVEE", "emovo": "EMOVO", "urdu": "URDU"}
NAMES = {data: f"{name} (development)" for data, name in DEVELOPMENT.items()} | HELD_BACK
# Ma et al., 2024: for each corpus, the best of ten pretrained encoders.
RECORDS = {"berlin": 92.6, "ravdess": 75.3, "savee": 75.8, "emovo": 57.8, "urdu": 88.4}

# Each distortion is another pass of the encoder over the corpora, so the ablation uses a small one.
SMALL = "method.encoder=openai/whisper-base 'method.layers=[3,4,5]'"
VARIANTS = {
    "the encoder alone": "method=best augment=[]",
    "fused with `auditory`": "method=best_fused augment=[]",
    "`augment=[noise,telephone]`": "method=best 'augment=[noise,telephone]'",
}
CONDITIONS = {None: "clean", "noise": "noisy", "telephone": "telephone"}
UNSEEN_SPEAKERS = {"berlin": "speaker", "ravdess": "emobox"}  # EmoBox's Berlin folds share speakers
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
    best = by_corpus(folder, DEVELOPMENT, "method=best protocol=emobox")
    best |= by_corpus(folder, HELD_BACK, "method=best protocol=emobox")
    fused = by_corpus(folder, DEVELOPMENT, "method=best_fused protocol=emobox")
    scores = {data: run.uar(fold_mean=True) for data, run in best.items()}
    rows: list[list[object]] = [
        [
            name,
            "shared" if best[data].results["protocol"]["shares_speakers"] else "unseen",
            RECORDS[data],
            with_bounds(scores[data]),
            with_bounds(fused[data].uar(fold_mean=True)) if data in fused else "",
        ]
        for data, name in NAMES.items()
    ]
    for name, corpora in {"**mean**": NAMES, "mean of the last three": HELD_BACK}.items():
        record, ours = mean(RECORDS[d] for d in corpora), mean(100 * scores[d].value for d in corpora)
        rows.append([name, "", f"{record:.1f}", f"{ours:.1f}", ""])
    return markdown(["corpus", "test speakers", "record", "`best`", "`best_fused`"], rows)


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


def ablation(folder: Path) -> str:
    def conditions(variant: str) -> list[Run]:
        row = []
        for data, protocol in UNSEEN_SPEAKERS.items():
            distortions = ",".join(name or "null" for name in CONDITIONS)
            found = runs(
                folder, f"data={data} protocol={protocol} {variant} {SMALL} test_distortion={distortions}"
            )
            by_condition = {run.results["settings"]["test_distortion"]: run for run in found}
            row += [by_condition[name] for name in CONDITIONS]
        return row

    def against(run: Run, base: Run) -> str:
        test = paired_test(run.predictions, base.predictions)
        return f"{100 * run.uar().value:.1f} ({100 * test.difference:+.1f}{'†' * (test.p < SIGNIFICANT)})"

    (first, bases), *others = ((name, conditions(variant)) for name, variant in VARIANTS.items())
    rows = [[first, *(f"{100 * run.uar().value:.1f}" for run in bases)]]
    rows += [[name, *map(against, row, bases)] for name, row in others]
    header = [f"{DEVELOPMENT[data]}, {words}" for data in UNSEEN_SPEAKERS for words in CONDITIONS.values()]
    return markdown(["recipe", *header], rows)


TABLES = {table.__name__: table for table in (emobox, cross_corpus, ablation)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - TABLES.keys():
        sys.exit(f"{__doc__}The tables are {', '.join(TABLES)}.")
    for name in sys.argv[2:] or TABLES:
        fill(PAGE, name, TABLES[name](Path(sys.argv[1])))
