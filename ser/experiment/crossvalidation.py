"""Folds × method to held-out scores. The loop never asks which method it runs."""

import json
import random
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ser.data.splits import Fold
from ser.data.store import FeatureStore
from ser.evaluation.robustness import CLEAN
from ser.experiment.job import Job
from ser.experiment.run_folder import RunFolder
from ser.parts import Context, Form, Head, Inputs
from ser.pipeline.fitting import widen
from ser.pipeline.trunk import Pipeline
from ser.support.lockstep import Ask, in_lockstep
from ser.support.progress import track
from ser.support.sealed import read_sealed, write_sealed
from ser.support.threads import even_workers, side_by_side

MOST_FOLDS_AT_ONCE = 6  # on threads: past this they wait for the interpreter's lock
MOST_STACKED = 32
LARGE_BYTES = 2**30  # of features: one such fit keeps all cores busy, and several would multiply the memory
CHECKPOINTS, RESULT = "checkpoints", "result"


@dataclass(frozen=True)
class FoldResult:
    """Scores are (test clips, ratings or all classes), with -inf for a class that training lacked."""

    scores: dict[str, Tensor]  # by head, under the job's `test_distortion`
    conditions: dict[str, Tensor]  # of the primary head: `CLEAN`, and under each of the job's `robustness`
    curves: dict[str, list[float]]
    chosen: dict[str, Any]

    def save(self, path: Path) -> None:
        scores = [{name: s.tolist() for name, s in each.items()} for each in (self.scores, self.conditions)]
        write_sealed(path, json.dumps([*scores, self.curves, self.chosen]).encode())

    @classmethod
    def load(cls, path: Path) -> "FoldResult | None":
        if (content := read_sealed(path)) is None:
            return None
        *lists, curves, chosen = json.loads(content)
        scores, conditions = (
            {name: torch.tensor(s, dtype=torch.float64) for name, s in each.items()} for each in lists
        )
        return cls(scores, conditions, curves, chosen)


class CalledOff(Exception):
    """Ends a fit whose run has failed or been interrupted elsewhere."""


def cross_validate(
    job: Job, store: FeatureStore, folds: Sequence[Fold], folder: RunFolder
) -> tuple[dict[str, FoldResult], Pipeline]:
    """Each fold's result by name, and the last one's primary pipeline. A killed run goes on from `folder`."""
    places = {fold.name: folder.work / f"fold_{number}" for number, fold in enumerate(folds)}
    results, called_off = {}, threading.Event()
    for fold in folds[:-1]:
        if (saved := job.ranks.from_first(FoldResult.load(places[fold.name] / RESULT))) is not None:
            results[fold.name] = saved
            job.dashboard.log_curves(fold.name, saved.curves)
    pending = [fold for fold in folds if fold.name not in results]
    # A user's own code may draw from the global generators, which folds cannot share at one time.
    can_share = (
        job.method.is_built_in
        and not job.method.is_large
        and not job.trainer.callbacks
        and job.ranks.count == 1
    )

    def on_step() -> None:
        if called_off.is_set():
            raise CalledOff

    def fit(fold: Fold, stack: Ask | None = None) -> tuple[FoldResult, Pipeline]:
        on_step()
        if not can_share:
            for seed in (random.seed, np.random.seed, torch.manual_seed):
                seed(job.seed)
        place = places[fold.name]
        checkpoints = place / CHECKPOINTS if job.ranks.is_first else None
        on_epoch = partial(job.dashboard.log_curves, fold.name)
        context = Context(
            job.seed, job.trainer, job.ranks, checkpoints, folder.logs / place.name, on_step, on_epoch, stack
        )
        result, pipeline = _fit(job, store, fold, context)
        if fold is not folds[-1] and job.ranks.is_first:
            result.save(place / RESULT)
            shutil.rmtree(place / CHECKPOINTS, ignore_errors=True)
        return result, pipeline

    def fits() -> Iterator[tuple[Fold, tuple[FoldResult, Pipeline]]]:
        if not can_share or len(folds) == 1 or store.size_in_bytes > LARGE_BYTES:
            yield from zip(pending, map(fit, pending), strict=True)
        elif stacks_folds(job.device):
            size = _most_stacked(store)
            for first in range(0, len(pending), size):
                yield from in_lockstep(fit, pending[first : first + size], _train_together)
        else:
            at_once = even_workers(len(pending), MOST_FOLDS_AT_ONCE)
            with closing(side_by_side(fit, pending, at_once, called_off.set)) as done:
                yield from zip(pending, done, strict=True)

    with closing(fits()) as done:  # type: ignore[type-var]
        for fold, (result, pipeline) in track(done, len(pending), "Fitting"):
            results[fold.name] = result
            job.dashboard.log_curves(fold.name, result.curves)
            if fold is folds[-1]:
                final = pipeline
    return {fold.name: results[fold.name] for fold in folds}, final


def stacks_folds(device: torch.device) -> bool:
    return device.type != "cpu"


def _most_stacked(store: FeatureStore) -> int:
    """Each waiting fold holds its features, before and after its stages, and the stack holds them again."""
    if store.device.type != "cuda":
        return MOST_STACKED
    free, _ = torch.cuda.mem_get_info(store.device)
    return max(1, min(MOST_STACKED, free // max(1, 4 * store.size_in_bytes)))


def _train_together(plans: list[Any]) -> None:
    from ser.training import train_together

    train_together(plans)


@torch.no_grad()
def _fit(job: Job, store: FeatureStore, fold: Fold, context: Context) -> tuple[FoldResult, Pipeline]:
    """A fold without test clips fits the primary head alone."""
    method, (features, rows) = job.method, store.training(fold.train, fold.dev)
    heads = list(method.heads) if len(fold.test) else [method.primary]
    pipelines = method.fit(features, replace(rows, context=context), heads)
    primary = pipelines[method.primary]
    if not len(fold.test) or not job.ranks.is_first:  # a sampler that divided the clips would repeat some
        return FoldResult({}, {}, context.curves, context.chosen), primary

    @cache
    def encoded(condition: str | None) -> dict[Form, Inputs]:
        return primary.trunk.encode(store.testing(fold.test, condition))

    def scored(head: Head, condition: str | None) -> Tensor:
        return widen(
            encoded(condition)[head.takes].map(head).whole(), rows.target.names, store.target.names
        ).cpu()

    scores = {name: scored(pipeline.head, job.test_distortion) for name, pipeline in pipelines.items()}
    conditions = {CLEAN: scored(primary.head, None) if job.test_distortion else scores[method.primary]}
    conditions |= {name: scored(primary.head, name) for name in job.robustness}
    return FoldResult(scores, conditions, context.curves, context.chosen), primary
