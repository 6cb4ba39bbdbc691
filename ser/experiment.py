"""One run: a table of clips, a protocol and a method, to predictions, results and a saved model."""

import json
import platform
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import ser
from ser import modelfile
from ser.crossvalidation import fit_folds
from ser.data import check
from ser.data.protocols import Fold, Protocol, Split
from ser.data.selection import Selection, describe_bad
from ser.data.table import Clips, Source, recordings
from ser.evaluation.calibration import fit_temperature
from ser.evaluation.dashboard import Dashboard
from ser.evaluation.predictions import as_csv, prediction_table
from ser.files import write_whole
from ser.listening import is_telephone_band
from ser.outputs import MODEL, PREDICTIONS, RESULTS_VERSION, RunFolder
from ser.pipeline import Method, Pipeline
from ser.progress import say, track
from ser.recipes import digest, users_code

LIBRARIES = ("torch", "torchaudio", "pytorch-lightning", "nnAudio", "numba", "numpy", "scikit-learn", "soxr")
BAND_SAMPLE = 40  # clips that are listened to, to tell wide-band training data from telephone-band
MOST_SPEAKERS_LISTED = 12


@dataclass(frozen=True)
class Job:
    data_name: str
    source: Source
    selection: Selection
    protocol: Protocol
    method_name: str
    method: Method
    seed: int
    device: torch.device
    trainer: dict[str, Any]
    dashboard: Dashboard
    settings: dict[str, Any]  # all that affects the results besides the clips
    output_dir: Path
    output_is_parent: bool
    overwrite: bool


def run(job: Job) -> tuple[Path, dict[str, Any]]:
    """The run's folder and results. A run that is finished is not done again."""
    clips = job.selection.read(job.source)
    notes = clips.notes + check.warnings(clips.table)
    # In the order of their content, so that neither file names nor row order can change a result.
    table = clips.table.sort_values(["content", "label", "speaker"])
    clips_id = digest(
        table[["content", "label", "speaker", "gender", "split", "fold"]].to_numpy().tolist(), _groups(table)
    )
    code = [
        users_code(part)
        for part in (*job.method.features.values(), job.method.trunk, *job.method.heads.values())
    ]
    own_code = sorted({each for digests in code for each in digests or ()})
    run_id = digest(job.settings, clips_id, own_code)[:10]
    name = f"{job.data_name}_{job.method_name}_{run_id}"
    folder = RunFolder(job.output_dir / name if job.output_is_parent else job.output_dir, run_id)

    _show(clips, notes)
    split = job.protocol.split(table)
    for head in job.method.heads.values():
        head.check(tuple(sorted(set(table["label"]))), tuple(table["gender"]))
    for note in split.notes:
        say(note)
    with folder.held():
        if job.overwrite:
            shutil.rmtree(folder.work, ignore_errors=True)
        elif (results := folder.finished()) is not None:
            say(f"This run is already in {folder.path}. Set overwrite=true to do it again.")
            return folder.path, results
        record = {
            "format_version": RESULTS_VERSION,
            "id": run_id,
            "method": job.method_name,
            "primary": job.method.primary,
            "protocol": split.describe(table),
            "seed": job.seed,
            "data": {
                "name": job.data_name,
                # A drawn sample is told by its settings, so that its seeds can be averaged.
                "id": None if job.selection.sample else clips_id[:10],
                "synthetic": job.source.synthetic,
                **_sizes(table),
                "notes": notes + split.notes,
                "skipped": clips.bad,
            },
            "settings": job.settings,
            "code": own_code,
            "device": torch.cuda.get_device_name(job.device) if job.device.type == "cuda" else "cpu",
            "versions": {"ser": ser.__version__, "python": platform.python_version()}
            | {library: version(library) for library in LIBRARIES},
        }
        results = None
        try:
            job.dashboard.start(folder.path, name, job.settings)
            results = _train(job, table, split, folder, record)
        finally:
            job.dashboard.finish(failed=results is None)
        return folder.path, results


def _train(
    job: Job, table: pd.DataFrame, split: Split, folder: RunFolder, record: dict[str, Any]
) -> dict[str, Any]:
    from ser.evaluation.metrics import score_heads

    # With one split the scored model is the saved one. Otherwise it is refitted on all clips.
    final = split.folds[0] if len(split.folds) == 1 else Fold("all", np.arange(len(table)), np.arange(0))
    scores, pipeline = _cross_validate(job, table, split.folds, final, folder)
    classes = sorted(set(table["label"]))
    predictions = pd.concat(
        pd.concat(
            prediction_table(table.iloc[fold.test], fold.name, head, classes, held_out[head])
            for fold, held_out in zip(split.folds, scores, strict=True)
        ).sort_index(kind="stable")
        for head in job.method.heads
    )
    results = {"heads": score_heads(predictions), **record}

    tested = table["label"].iloc[np.concatenate([fold.test for fold in split.folds])]
    primary_scores = torch.cat([held_out[job.method.primary] for held_out in scores])
    trained_on = table.iloc[final.train]
    info = {
        "labels": pipeline.labels,
        "method": job.method_name,
        "head": job.method.primary,
        "data": {"name": job.data_name, "synthetic": job.source.synthetic, **_sizes(trained_on)},
        "protocol": record["protocol"],
        "scores": {
            key: results["heads"][job.method.primary][key] for key in ("uar", "accuracy", "uar_fold_mean")
        },
        "temperature": fit_temperature(primary_scores, torch.tensor(np.searchsorted(classes, list(tested)))),
        "wide_band": _is_wide_band(trained_on),
        "run": record["id"],
        "versions": record["versions"],
    }
    model = modelfile.to_bytes(pipeline, info, set(trained_on["content"]))
    folder.write(results, {PREDICTIONS: as_csv(predictions), MODEL: model})
    job.dashboard.log_results(results)
    return results


def _cross_validate(
    job: Job, table: pd.DataFrame, folds: list[Fold], final: Fold, folder: RunFolder
) -> tuple[list[dict[str, Tensor]], Pipeline]:
    """Each fold's scores by head, and the pipeline of `final`. Finished folds of a killed run are kept."""
    from ser.data.module import EmotionDataModule

    data = EmotionDataModule(table, folds, job.method.features, job.device)
    data.setup()
    paths = {id(fold): folder.work / f"fold_{number}.json" for number, fold in enumerate(folds)}
    done = {key: json.loads(path.read_bytes()) for key, path in paths.items() if path.exists()}
    pending = [final, *(fold for fold in folds if fold is not final and id(fold) not in done)]
    for fold in folds:
        if fold is not final and id(fold) in done:
            job.dashboard.log_curves(fold.name, done[id(fold)]["curves"])
    for result in track(fit_folds(job.method, data, pending, job.seed, job.trainer), len(pending), "Fitting"):
        job.dashboard.log_curves(result.fold.name, result.curves)
        if result.fold is final:
            pipeline = result.pipeline
        if result.scores:
            key = id(result.fold)
            done[key] = {
                "scores": {head: s.tolist() for head, s in result.scores.items()},
                "curves": result.curves,
            }
            write_whole(paths[key], json.dumps(done[key]).encode())
    scores = [done[id(fold)]["scores"] for fold in folds]
    return [
        {head: torch.tensor(s, dtype=torch.float64) for head, s in fold.items()} for fold in scores
    ], pipeline


def _show(clips: Clips, notes: list[str]) -> None:
    say(check.overview(clips.table, "label"))
    if 1 < clips.table["speaker"].nunique() <= MOST_SPEAKERS_LISTED:
        say("\n" + check.overview(clips.table, "speaker"))
    say("")
    for note in notes + [describe_bad(clips.bad)] * bool(clips.bad):
        say(note)


def _groups(table: pd.DataFrame) -> list[list[int]]:
    """Which clips share a group or a file, whatever those are called."""
    return [pd.factorize(table[column])[0].tolist() for column in ("group", "path")]


def _sizes(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "clips": len(table),
        "speakers": len(set(table["speaker"]) - {""}),
        "seconds": round(float(table["seconds"].sum()), 1),
        "labels": {str(label): int(count) for label, count in sorted(table["label"].value_counts().items())},
    }


def _is_wide_band(table: pd.DataFrame) -> bool:
    """Sorted by digest, the first clips are a random sample."""
    narrow = [is_telephone_band(clip.read().wave()) for clip in recordings(table.head(BAND_SAMPLE))]
    return sum(narrow) < len(narrow) / 4
