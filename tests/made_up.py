"""Runs with made-up predictions, for the tests of what is drawn from them."""

import json

import numpy as np
import pandas as pd
import torch

from ser.data.table import make_table
from ser.evaluation.metrics import score_heads
from ser.evaluation.predictions import as_csv, prediction_table
from ser.parts.description import digest
from ser.reports.finished import FinishedRun

LABELS = ("anger", "joy", "neutral")


def made_up_run(
    method="plain",
    skill=1.5,
    labels=LABELS,
    speakers=8,
    takes=3,
    heads=("svm",),
    data="corpus",
    protocol="speaker",
    root="/here",
    edit=lambda predictions: predictions,
    **settings,
):
    """`skill` is added to the true label's score, in units of its noise. `edit` changes the predictions."""
    table = make_table(
        {
            "path": f"{root}/{data}/{speaker}_{number}_{take}.wav",
            "label": label,
            "speaker": f"s{speaker}",
            "gender": ("female", "male")[speaker % 2],
            "fold": take if protocol == "kfold" else speaker,
        }
        for speaker in range(speakers)
        for number, label in enumerate(labels)
        for take in range(takes)
    ).assign(seconds=1.0)
    classes = sorted(labels)
    truth = torch.tensor(table["label"].to_numpy()[:, None] == np.array(classes, dtype=object))
    settings = {"data": {}, "protocol": {}, "method": {}, "seed": 0, "heads": list(heads)} | settings
    settings.setdefault("head", {head: {} for head in heads})
    tables = []
    for head in heads:
        noise = np.random.default_rng(list(f"{method}{head}{settings['seed']}".encode())).normal(
            size=truth.shape
        )
        scores = torch.tensor(noise) + skill * truth
        tables.append(prediction_table(table, "", head, classes, scores).assign(fold=table["fold"]))
    predictions = edit(pd.concat(tables).assign(gender=np.tile(table["gender"], len(heads))))
    sharing = "speakers are shared" if protocol == "kfold" else "unseen speakers"
    results = {
        "format_version": 1,
        "id": digest(method, data, protocol, settings, skill)[:10],
        "heads": score_heads(predictions),
        "method": method,
        "primary": heads[0],
        "protocol": {
            "name": protocol,
            "folds": predictions["fold"].nunique(),
            "shares_speakers": protocol == "kfold",
            "description": f"{protocol} folds; {sharing}",
        },
        "seed": settings["seed"],
        "data": {
            "id": data,
            "name": data,
            "synthetic": False,
            "clips": len(table),
            "speakers": speakers,
            "labels": dict.fromkeys(classes, speakers * takes),
            "notes": [],
            "skipped": {},
        },
        "settings": settings,
        "code": [],
        "device": "cpu",
        "versions": {},
    }
    return FinishedRun(results, predictions, {}, table, {}, {})


def saved(parent, *arguments, **settings):
    """A made-up run, with its results and predictions in a folder below `parent`."""
    run = made_up_run(*arguments, **settings)
    (folder := parent / run.results["id"]).mkdir(parents=True)
    (folder / "results.json").write_text(json.dumps(run.results))
    (folder / "predictions.csv").write_bytes(as_csv(run.predictions.drop(columns="gender")))
    return run
