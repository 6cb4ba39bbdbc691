"""Folds × method to held-out scores. The loop never asks which method it runs."""

import json
import shutil
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import seed_everything
from torch import Tensor

from ser.data.module import EmotionDataModule
from ser.data.protocols import Fold
from ser.evaluation.robustness import CLEAN
from ser.experiment.job import Job
from ser.frames import Value
from ser.parts import Form, Head
from ser.parts.description import is_ours
from ser.pipeline.fitting import widen
from ser.pipeline.trunk import Pipeline
from ser.support.progress import track
from ser.support.sealed import read_sealed, write_sealed
from ser.support.threads import even_workers, side_by_side

MOST_FOLDS_AT_ONCE = 6  # past this they wait for the interpreter's lock, and each holds a copy of its rows
CHECKPOINTS, RESULT = "checkpoints", "result"


@dataclass(frozen=True)
class FoldResult:
    """Scores are (test clips, all classes), with -inf for a class that training lacked."""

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
    job: Job, data: EmotionDataModule, final: Fold, work: Path
) -> tuple[dict[str, FoldResult], Pipeline]:
    """Each fold's result by name, and the primary pipeline of `final`. A killed run goes on from `work`."""
    folds = [*(fold for fold in data.folds if fold is not final), final]
    places = {fold.name: work / f"fold_{number}" for number, fold in enumerate(folds)}
    results = {}
    for fold in folds[:-1]:
        if (saved := job.ranks.from_first(FoldResult.load(places[fold.name] / RESULT))) is not None:
            results[fold.name] = saved
            job.dashboard.log_curves(fold.name, saved.curves)
    pending = [fold for fold in folds if fold.name not in results]

    modules = [module for part in job.method.fitted_parts() for module in part.modules()]
    # A user's own part may draw from the global generators, which folds cannot share at one time.
    ours = all(is_ours(type(module)) or type(module).__module__.startswith("torch.") for module in modules)
    called_off = threading.Event()

    def on_step() -> None:
        if called_off.is_set():
            raise CalledOff

    def fit(fold: Fold) -> tuple[FoldResult, Pipeline]:
        on_step()
        if not ours:
            seed_everything(job.seed, verbose=False)
        result, pipeline = _fit(job, data, fold, places[fold.name] / CHECKPOINTS, on_step)
        if fold is not final and job.ranks.is_first:
            result.save(places[fold.name] / RESULT)
            shutil.rmtree(places[fold.name] / CHECKPOINTS, ignore_errors=True)
        return result, pipeline

    at_once = even_workers(len(pending), MOST_FOLDS_AT_ONCE) if ours and job.ranks.count == 1 else 1
    with closing(side_by_side(fit, pending, at_once, called_off.set)) as fits:
        for (result, pipeline), fold in zip(track(fits, len(pending), "Fitting"), pending, strict=True):  # noqa: B007
            results[fold.name] = result
            job.dashboard.log_curves(fold.name, result.curves)
    return {fold.name: results[fold.name] for fold in folds}, pipeline


@torch.no_grad()
def _fit(
    job: Job, data: EmotionDataModule, fold: Fold, checkpoints: Path, on_step: Callable[[], None]
) -> tuple[FoldResult, Pipeline]:
    """A fold without test clips fits the primary head alone."""
    method = job.method
    features, rows = data.training_rows(fold)
    rows = replace(
        rows,
        seed=job.seed,
        trainer=job.trainer,
        ranks=job.ranks,
        checkpoints=checkpoints if job.ranks.is_first else None,
        checkpoint_seconds=job.checkpoint_seconds,
        on_step=on_step,
    )
    pipelines = method.fit(features, rows, list(method.heads) if len(fold.test) else [method.primary])
    primary = pipelines[method.primary]
    if not len(fold.test) or not job.ranks.is_first:  # a sampler that divided the clips would repeat some
        return FoldResult({}, {}, rows.curves, rows.chosen), primary

    @cache
    def encoded(condition: str | None) -> list[dict[Form, Value]]:
        return [primary.trunk(features) for features, _ in data.test_dataloader(fold, condition)]

    def scored(head: Head, condition: str | None) -> Tensor:
        own = torch.cat([head(batch[head.takes]) for batch in encoded(condition)])
        return widen(own, rows.classes, data.classes).cpu()

    scores = {name: scored(pipeline.head, job.test_distortion) for name, pipeline in pipelines.items()}
    conditions = {CLEAN: scored(primary.head, None) if job.test_distortion else scores[method.primary]}
    conditions |= {name: scored(primary.head, name) for name in job.robustness}
    return FoldResult(scores, conditions, rows.curves, rows.chosen), primary
