"""CREMA-D with unseen actors: ratings, votes and fine-tuning. Fills docs/targets.md and docs/finetuning.md.

SER_DATA=/corpora python benchmarks/cremad.py RUNS [ratings] [finetune]
"""

import shlex
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tables import fill, markdown, sweep

from ser.data.corpora import CREMAD
from ser.evaluation.statistics import interval, paired_test
from ser.reports.summary import with_interval

ENCODER = "method.encoder=openai/whisper-tiny"
HELD_OUT = 8  # actors of each sex, for the test and again for development
PART = 1000  # training clips


def manifest(runs: Path, name: str, training_clips: int | None = None, tuning: bool = False) -> str:
    """The settings for the actors' fixed division. For `tuning`, the development actors are the test."""
    table, sides = CREMAD().clips().table.sort_values("path"), {}
    for _, clips in table.groupby("gender"):
        actors = np.random.default_rng(0).permutation(sorted(set(clips["speaker"])))
        sides |= dict(zip(actors, ["test"] * HELD_OUT + ["dev"] * HELD_OUT, strict=False))
    table = table.assign(split=table["speaker"].map(lambda actor: sides.get(actor, "train")))
    train, others = table[table["split"] == "train"], table[table["split"] != "train"]
    if tuning:
        others = others[others["split"] == "dev"].assign(split="test")
    train = train.iloc[np.random.default_rng(0).permutation(len(train))[:training_clips]]
    runs.mkdir(parents=True, exist_ok=True)
    pd.concat([train, others])[["path", "label", "speaker", "gender", "split"]].to_csv(
        runs / f"{name}.csv", index=False
    )
    return f"data=manifest data.path={shlex.quote(str(runs / f'{name}.csv'))}"


def finetune(runs: Path) -> None:
    rows = []
    for name, clips in {"all": None, "part": PART}.items():
        data = manifest(runs, name, clips)
        frozen, tuned = (
            pd.read_csv(sweep(runs, f"{data} method={method} {ENCODER}")[0][0] / "predictions.csv", dtype=str)
            for method in ("whisper", "finetune")
        )
        test, found = paired_test(tuned, frozen), map(interval, (frozen, tuned))
        scores = [f"{100 * each.value:.1f} ({100 * each.low:.1f} to {100 * each.high:.1f})" for each in found]
        count = (pd.read_csv(runs / f"{name}.csv")["split"] == "train").sum()
        rows.append([f"{count:,}", *scores, f"{100 * test.difference:+.1f}", f"{test.p:.3f}"])
    fill(
        "finetuning.md", "cremad", markdown(["training clips", "`whisper`", "`finetune`", "gain", "p"], rows)
    )


def primary(runs: Path, overrides: str) -> dict[str, Any]:
    results = sweep(runs, f"data=cremad method=whisper {ENCODER} protocol.folds=5 {overrides}")[0][1]
    return results["heads"][results["primary"]]


def ratings(runs: Path) -> None:
    rated = primary(runs, "'data.ratings=[anger,neutral,intensity]'")["ratings"]
    rows = [
        [f"`{name}`", *(with_interval(own, key) for key in ("ccc", "pearson", "rmse"))]
        for name, own in rated.items()
    ]
    fill("targets.md", "ratings", markdown(["rating", "CCC", "correlation", "RMSE"], rows))
    rows = []
    for name, soft in {"the majority": "false", "the shares": "true"}.items():
        votes = primary(runs, f"data.votes=true data.target=majority data.soft_labels={soft}")["votes"]
        figures = [100 * votes["majority_uar"], 100 * votes["majority_accuracy"]]
        shares = [
            votes["cross_entropy"],
            votes["ccc"],
            *(votes["shares"][each]["ccc"] for each in ("anger", "neutral")),
        ]
        rows.append([name, *map("{:.1f}".format, figures), *map("{:.3f}".format, shares)])
    header = ["trained on", "UAR", "accuracy", "cross-entropy", "mean CCC", "CCC, anger", "CCC, neutral"]
    fill("targets.md", "votes", markdown(header, rows))


if __name__ == "__main__":
    for part in sys.argv[2:] or ("ratings", "finetune"):
        {"ratings": ratings, "finetune": finetune}[part](Path(sys.argv[1]).resolve())
