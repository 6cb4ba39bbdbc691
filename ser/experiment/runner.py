"""One run: a table of clips, a protocol and a method, to predictions, results and a saved model."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from ser.data.preparation import prepare
from ser.data.protocols import Fold, Split
from ser.data.store import FeatureStore
from ser.errors import UserError
from ser.evaluation.results import MODEL, PREDICTIONS, REPORT
from ser.experiment import provenance
from ser.experiment.job import Job
from ser.experiment.run_folder import RunFolder
from ser.experiment.saving import Unloadable, model_bytes
from ser.parts import Head
from ser.pipeline.trunk import Pipeline
from ser.support.devices import describe_device
from ser.support.imports import import_torchmetrics, importing
from ser.support.progress import say

if TYPE_CHECKING:
    from ser.experiment.crossvalidation import FoldResult


def run(job: Job) -> tuple[Path, dict[str, Any]]:
    """The run's folder and results. A run that is finished is not done again.

    In a distributed run, only the first rank learns the scores.
    """
    clips, split = prepare(job.source, job.subset, job.protocol, say)
    table = clips.table
    for part in job.method.fitted_parts():
        for head in _outermost_heads(part):
            head.check(tuple(sorted(set(table["label"]))), tuple(table["gender"]))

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
    tested = np.unique(np.concatenate([fold.test for fold in split.folds]))
    if job.method.may_import_transformers:
        import_torchmetrics()
    with importing("ser.reports.report", *["ser.training"] * job.method.has_network):
        store = FeatureStore(table, job.method.features, job.device, augment, conditions, tested)
    from ser.experiment.crossvalidation import cross_validate  # late: it needs torchmetrics

    # With one split the scored model is the saved one. Otherwise it is refitted on all clips.
    folds = split.folds + [Fold("all clips", np.arange(len(table)), np.arange(0))] * (len(split.folds) > 1)
    return store, folds[-1], *cross_validate(job, store, folds, folder)


def _train(
    job: Job, table: pd.DataFrame, split: Split, folder: RunFolder, record: dict[str, Any]
) -> dict[str, Any]:
    store, final, fitted, pipeline = _cross_validate(job, table, split, folder)
    from ser.evaluation.calibration import fit_temperature
    from ser.evaluation.metrics import score_heads
    from ser.evaluation.predictions import as_csv, prediction_table
    from ser.evaluation.robustness import CLEAN, robustness
    from ser.reports.finished import FinishedRun
    from ser.reports.report import render

    predictions = pd.concat(
        pd.concat(
            prediction_table(
                table.iloc[fold.test], fold.name, head, store.target.names, fitted[fold.name].scores[head]
            )
            for fold in split.folds
        ).sort_index(kind="stable")
        for head in job.method.heads
    )
    chosen = {name: result.chosen for name, result in fitted.items() if result.chosen}
    results = {"heads": score_heads(predictions), **record, "chosen": chosen}

    tests = [torch.tensor(fold.test) for fold in split.folds]
    labels = store.target.labels.cpu()[torch.cat(tests)]
    held_out = {
        name: torch.cat([fitted[fold.name].conditions[name] for fold in split.folds])
        for name in (CLEAN, *job.robustness)
    }
    if job.robustness:
        results["robustness"] = robustness(held_out, labels, tests)
    finished = FinishedRun(
        results,
        predictions.assign(gender=table["gender"].loc[predictions.index].to_numpy()),
        {name: result.curves for name, result in fitted.items()},
        table,
        job.method.features,
        store.testing(np.arange(len(table))),
    )
    files = {PREDICTIONS: as_csv(predictions), REPORT: render(finished)}
    augment = fitted[final.name].chosen.get("augment", job.method.augment) or ()
    temperature = fit_temperature(held_out[CLEAN], labels)
    try:
        files[MODEL] = model_bytes(
            job,
            results,
            pipeline,
            table.iloc[final.train],
            [augment] if isinstance(augment, str) else augment,
            temperature,
        )
    except Unloadable as error:
        folder.write(results, files)
        raise UserError(f"{error} The scores are in {folder.path}.") from None
    folder.write(results, files)
    job.dashboard.log_results(finished, folder.path / MODEL)
    return results


def _outermost_heads(module: torch.nn.Module) -> list[Head]:
    """A head answers for those inside it, which may have other classes."""
    if isinstance(module, Head):
        return [module]
    return [head for child in module.children() for head in _outermost_heads(child)]
