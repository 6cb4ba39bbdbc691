"""What a run's results and its model say about how they were made."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch

import ser
from ser.data.splits import Split
from ser.data.table import OTHER, RATING, Clips, prefixed, target_columns, target_kind
from ser.evaluation.results import RESULTS_VERSION
from ser.experiment.job import Job
from ser.parts import Part
from ser.parts.description import describe, digest
from ser.parts.digests import our_code, resolved_settings, users_code

LIBRARIES = (
    "torch",
    "torchaudio",
    "pytorch-lightning",
    "nnAudio",
    "numba",
    "numpy",
    "scikit-learn",
    "soxr",
    "silero-vad",
    "transformers",
    "peft",
)
# What every run's scores pass through besides its parts.
MACHINERY = [
    f"ser.{name}"
    for package, names in {
        "data": ("extraction", "filling", "store", "links", "voices", "annotations"),
        "evaluation": ("alerts", "calibration", "metrics", "predictions", "ratings", "robustness", "tallies"),
        "experiment": ("crossvalidation", "runner", "saving", "scoring"),
        "parts": ("contracts", "inputs", "rows", "targets"),
        "pipeline": ("fitting", "method"),
        "support": ("folds",),
    }.items()
    for name in (f"{package}.{each}" for each in names)
]


def record(job: Job, clips: Clips, split: Split) -> dict[str, Any]:
    """All of `results.json` that is known before training, with the run's `id`."""
    table = clips.table
    # Which clips share a group or a file counts, but not what these are called.
    links = [pd.factorize(table[column])[0].tolist() for column in ("group", "path")]
    clips_id = digest(table[["content", "label", "speaker", "gender"]].to_numpy().tolist(), links)
    if targets := target_columns(table):
        clips_id = digest(clips_id, targets, table[targets].to_numpy().tolist())
    folds = [
        (f.name, f.train.tolist(), f.test.tolist(), *[f.dev.tolist()] * bool(len(f.dev))) for f in split.folds
    ]
    others = prefixed(table, OTHER).to_dict("list")  # they reach the predictions
    inner = [pd.factorize(table[column])[0].tolist() for column in ("copy_of", "alias")]
    parts = [*job.method.features.values(), *job.method.fitted_parts(), *job.distortions.values()]
    own_code = sorted({each for part in parts for each in users_code(part) or ()})
    code = _code(job)
    used = our_code(job.distortions.values()), [resolved_settings(part, job.device) for part in parts]
    starts = [(start.name, start.info["run"]) for start in job.starts]
    # A sample goes by the clips that it was drawn from, so that its seeds can be averaged.
    data_id = table["drawn_from"].dropna().iloc[0] if job.subset.sample else clips_id
    protocol = split.describe(table)
    if job.test_distortion:
        protocol["description"] = f"{protocol['description']}; test clips distorted ({job.test_distortion})"
    return {
        "format_version": RESULTS_VERSION,
        "id": digest(
            job.settings,
            describe(job.method.features),
            clips_id,
            folds,
            own_code,
            code,
            used,
            inner,
            others,
            starts,
        )[:10],
        "target": target_kind(table),
        "method": job.method_name,
        "primary": job.method.primary,
        "protocol": protocol,
        "seed": job.seed,
        "data": {
            "id": digest(data_id, folds if split.name == "given" else None)[:10],
            **describe_data(job, table),
            "notes": clips.notes,
            "skipped": clips.bad,
        },
        "settings": job.settings,
        "code": own_code,
        "code_by_part": code,
        "device": torch.cuda.get_device_name(job.device) if job.device.type == "cuda" else "cpu",
        "versions": {"ser": ser.__version__, "python": platform.python_version()}
        | {library: version(library) for library in LIBRARIES},
    }


def _code(job: Job) -> dict[str, Any]:
    """Digests of the code that makes the scores: what the heads share, and each head's own."""

    def of(parts: list[Part], also: Sequence[str] = ()) -> str:
        return digest([users_code(part) for part in parts], our_code(parts, also))[:12]

    methods = [job.method, *(method for _, method in getattr(job.method, "candidates", ()))]
    shared = [*job.method.features.values(), *(method.trunk for method in methods)]
    copies = [job.distortions[name] for name in job.method.augment]
    return {
        "trunk": of([*shared, *copies], MACHINERY),
        "heads": {name: of([method.heads[name] for method in methods]) for name in job.method.heads},
    }


def describe_data(job: Job, table: pd.DataFrame) -> dict[str, Any]:
    ranges = {
        name: own.agg(["min", "mean", "max"]).to_dict() for name, own in prefixed(table, RATING).items()
    }
    return {
        "name": job.data_name,
        **({"source": job.source_name} if job.source_name else {}),
        "synthetic": job.source.synthetic,
        "clips": len(table),
        "speakers": len(set(table["speaker"]) - {""}),
        "seconds": round(float(table["seconds"].sum()), 1),
        "labels": {
            str(name): int(count) for name, count in sorted(table["label"].value_counts().items()) if name
        },
        **({"ratings": ranges} if ranges else {}),
    }
