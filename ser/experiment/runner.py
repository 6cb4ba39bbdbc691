"""One run: a table of clips, a protocol and a method, to predictions, results and a saved model."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from ser.data.annotations import column
from ser.data.preparation import prepare
from ser.data.splits import NOBODY, Fold, Split
from ser.data.store import FeatureStore
from ser.data.table import Clips, target_kind
from ser.errors import UserError
from ser.evaluation.results import MODEL, PREDICTIONS, REPORT
from ser.experiment import provenance
from ser.experiment.job import Job
from ser.experiment.run_folder import RunFolder
from ser.experiment.saving import Unloadable, model_bytes
from ser.experiment.starts import check_clips, refuse_known_corpus
from ser.experiment.warming import warming
from ser.parts import Head
from ser.pipeline.trunk import Pipeline
from ser.support.devices import describe_device
from ser.support.imports import import_torchmetrics, importing
from ser.support.progress import say
from ser.support.strings import python_strings

if TYPE_CHECKING:
    from ser.experiment.crossvalidation import FoldResult


@python_strings()
def run(job: Job) -> tuple[Path, dict[str, Any]]:
    """The run's folder and results. A run that is finished is not done again.

    In a distributed run, only the first rank learns the scores.
    """
    refuse_known_corpus(job.starts, getattr(job.source, "name", None))
    with warming(job):
        clips, split = prepare(job.source, job.subset, job.protocol, say)
    table = clips.table
    for note in check_clips(job.starts, table, split):
        clips.notes.append(note)
        say(note)
    _check_heads(job, table, clips.notes)
    for name in job.breakdown:
        column("breakdown", name, Clips(table))

    record = provenance.record(job, clips, split)
    name = f"{job.data_name}_{job.method_name}_{record['id']}"
    folder = RunFolder(job.output_dir / name if job.output_is_parent else job.output_dir, record["id"])
    with job.ranks.joined(job.device):
        if job.ranks.is_first:
            return folder.path, _lead(job, table, split, folder, name, record)
        if (results := job.ranks.from_first(None)) is None:
            _cross_validate(job, table, split, folder)
        return folder.path, results or record


def _lead(
    job: Job, table: pd.DataFrame, split: Split, folder: RunFolder, name: str, record: dict[str, Any]
) -> dict[str, Any]:
    with folder.held():
        if job.overwrite and not job.requeued:
            shutil.rmtree(folder.work, ignore_errors=True)
        if (results := job.ranks.from_first(None if job.overwrite else folder.finished())) is not None:
            say(f"This run is already in {folder.path}. Set overwrite=true to do it again.")
            return results
        try:
            say(f"Device: {describe_device(job.device)}")
            job.dashboard.start(folder.path, name, job.settings)
            results = _train(job, table, split, folder, record)
        finally:
            job.dashboard.finish(failed=results is None)
        return results


def _cross_validate(
    job: Job, table: pd.DataFrame, split: Split, folder: RunFolder
) -> tuple[FeatureStore, Fold, dict[str, "FoldResult"], Pipeline]:
    """The store, the fold of the model to save, each fold's result, and that model."""
    augment = {name: job.distortions[name] for name in job.method.augment}
    conditions = {name: job.distortions[name] for name in (job.test_distortion, *job.robustness) if name}
    tested, dev = (
        np.unique(np.concatenate([getattr(fold, side) for fold in split.folds])) for side in ("test", "dev")
    )
    # With one split the scored model is the saved one. Otherwise it is refitted on all clips.
    whole = Fold("all clips", np.setdiff1d(np.arange(len(table)), dev), NOBODY, dev)
    folds = split.folds + [whole] * (len(split.folds) > 1)
    trained = np.unique(np.concatenate([fold.train for fold in folds]))
    if job.method.may_import_transformers:
        import_torchmetrics()
    with importing("ser.reports.report", *["ser.training"] * job.method.has_network) as start_importing:
        store = FeatureStore(
            table,
            job.method.features,
            job.device,
            augment,
            conditions,
            tested,
            job.subset.soft_labels,
            trained,
            start_importing,
        )
    from ser.experiment.crossvalidation import cross_validate  # late: it needs torchmetrics

    return store, folds[-1], *cross_validate(job, store, folds, folder)


def _train(
    job: Job, table: pd.DataFrame, split: Split, folder: RunFolder, record: dict[str, Any]
) -> dict[str, Any]:
    store, final, fitted, pipeline = _cross_validate(job, table, split, folder)
    from ser.evaluation.predictions import as_csv
    from ser.experiment.scoring import scored
    from ser.reports.finished import FinishedRun
    from ser.reports.report import render

    predictions, scores, temperature = scored(job, store, split.folds, fitted)
    chosen = {name: result.chosen for name, result in fitted.items() if result.chosen}
    results = scores | record | {"chosen": chosen}
    finished = FinishedRun(
        results,
        predictions,
        {name: result.curves for name, result in fitted.items()},
        table,
        job.method.features,
        store.testing(np.arange(len(table))),
    )
    files = {PREDICTIONS: as_csv(predictions), REPORT: render(finished)}
    augment = fitted[final.name].chosen.get("augment", job.method.augment) or ()
    try:
        files[MODEL] = model_bytes(
            job,
            results,
            pipeline,
            table.iloc[final.train],
            table.iloc[final.dev if job.method.may_read_dev else NOBODY],
            [augment] if isinstance(augment, str) else augment,
            temperature,
        )
    except Unloadable as error:
        folder.write(results, files)
        raise UserError(f"{error} The scores are in {folder.path}.") from None
    folder.write(results, files)
    job.dashboard.log_results(finished, folder.path / MODEL)
    return results


def _check_heads(job: Job, table: pd.DataFrame, notes: list[str]) -> None:
    """Refuses those that cannot work on these clips, and adds to `notes` those that ignore votes."""
    for part in job.method.fitted_parts():
        for head in _outermost_heads(part):
            head.check(tuple(sorted(set(table["label"]) - {""})), tuple(table["gender"]))
    plain = [name for name, head in job.method.heads.items() if "votes" not in head.learns]
    if plain and target_kind(table) == "votes" and job.subset.soft_labels:
        notes.append(f"These heads cannot learn from shares, and learn the labels: {', '.join(plain)}.")
        say(notes[-1])


def _outermost_heads(module: torch.nn.Module) -> list[Head]:
    """A head answers for those inside it, which may have other classes."""
    if isinstance(module, Head):
        return [module]
    return [head for child in module.children() for head in _outermost_heads(child)]
