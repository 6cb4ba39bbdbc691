"""What a run's results and its model say about how they were made."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch

import ser
from ser.audio.listening import is_telephone_band
from ser.data.protocols import Split
from ser.data.table import Clips, recordings
from ser.evaluation.results import RESULTS_VERSION
from ser.experiment.job import Job
from ser.parts.description import describe, digest
from ser.parts.digests import users_code

LIBRARIES = ("torch", "torchaudio", "pytorch-lightning", "nnAudio", "numba", "numpy", "scikit-learn", "soxr")
BAND_SAMPLE = 40  # clips that are listened to, to tell wide-band training data from telephone-band


def record(job: Job, clips: Clips, split: Split) -> dict[str, Any]:
    """All of `results.json` that is known before training, with the run's `id`."""
    table = clips.table
    # Which clips share a group or a file counts, but not what these are called.
    links = [pd.factorize(table[column])[0].tolist() for column in ("group", "path")]
    clips_id = digest(table[["content", "label", "speaker", "gender"]].to_numpy().tolist(), links)
    folds = [(fold.name, fold.train.tolist(), fold.test.tolist()) for fold in split.folds]
    parts = [*job.method.features.values(), *job.method.fitted_parts(), *job.distortions.values()]
    own_code = sorted({each for part in parts for each in users_code(part) or ()})
    # A sample goes by the clips that it was drawn from, so that its seeds can be averaged.
    data_id = table["drawn_from"].dropna().iloc[0] if job.selection.sample else clips_id
    protocol = split.describe(table)
    if job.test_distortion:
        protocol["description"] = f"{protocol['description']}; test clips distorted ({job.test_distortion})"
    return {
        "format_version": RESULTS_VERSION,
        "id": digest(job.settings, describe(job.method.features), clips_id, folds, own_code)[:10],
        "method": job.method_name,
        "primary": job.method.primary,
        "protocol": protocol,
        "seed": job.seed,
        "data": {
            "id": digest(data_id, folds if split.name == "given" else None)[:10],
            **_data(job, table),
            "notes": clips.notes,
            "skipped": clips.bad,
        },
        "settings": job.settings,
        "code": own_code,
        "device": torch.cuda.get_device_name(job.device) if job.device.type == "cuda" else "cpu",
        "versions": {"ser": ser.__version__, "python": platform.python_version()}
        | {library: version(library) for library in LIBRARIES},
    }


def model_info(
    job: Job, results: dict[str, Any], trained_on: pd.DataFrame, temperature: float
) -> dict[str, Any]:
    scores = results["heads"][results["primary"]]
    # Sorted by digest, the first clips are a random sample.
    narrow = [is_telephone_band(clip.read().wave()) for clip in recordings(trained_on.head(BAND_SAMPLE))]
    return {
        "labels": sorted(set(trained_on["label"])),
        "method": job.method_name,
        "head": results["primary"],
        "data": _data(job, trained_on) | {"name": job.protocol.training_data(job.data_name)},
        "protocol": results["protocol"],
        "scores": {key: scores[key] for key in ("uar", "accuracy", "uar_fold_mean")},
        "temperature": temperature,
        "wide_band": sum(narrow) < len(narrow) / 4,
        "run": results["id"],
        "versions": results["versions"],
    }


def _data(job: Job, table: pd.DataFrame) -> dict[str, Any]:
    return {
        "name": job.data_name,
        "synthetic": job.source.synthetic,
        "clips": len(table),
        "speakers": len(set(table["speaker"]) - {""}),
        "seconds": round(float(table["seconds"].sum()), 1),
        "labels": {str(label): int(count) for label, count in sorted(table["label"].value_counts().items())},
    }
