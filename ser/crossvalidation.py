"""Folds × method to held-out scores. The loop never asks which method it runs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ser.data.protocols import Fold
from ser.parts import TrainingRows
from ser.pipeline import Method, Pipeline
from ser.recipes import is_ours
from ser.threads import side_by_side

if TYPE_CHECKING:
    from ser.data.module import EmotionDataModule

MOST_FOLDS_AT_ONCE = 6  # past this they wait for the interpreter's lock, and each holds a copy of its rows


@dataclass(frozen=True)
class FoldResult:
    fold: Fold
    scores: dict[str, Tensor]  # head -> (test clips, all classes); -inf for a class that training lacked
    curves: dict[str, list[float]]
    pipeline: Pipeline  # with the primary head


class CalledOff(Exception):
    """Ends a fit whose run has failed or been interrupted elsewhere."""


def fit_folds(
    method: Method, data: "EmotionDataModule", folds: Sequence[Fold], seed: int, trainer: Mapping[str, Any]
) -> Iterator[FoldResult]:
    """Fit and score each fold. One without test clips fits the primary head alone."""
    called_off = threading.Event()
    parts = [module for part in (method.trunk, *method.heads.values()) for module in part.modules()]
    # A user's own part may draw from the global generators, which folds cannot share at one time.
    ours = all(is_ours(type(module)) or type(module).__module__.startswith("torch.") for module in parts)

    def on_step() -> None:
        if called_off.is_set():
            raise CalledOff

    @torch.no_grad()
    def fit(fold: Fold) -> FoldResult:
        on_step()
        if not ours:
            from pytorch_lightning import seed_everything

            seed_everything(seed, verbose=False)
        features, labels = data.batch(fold.train)
        present, labels = labels.unique(return_inverse=True)
        clips = data.table.iloc[fold.train]
        rows = TrainingRows(
            labels,
            classes=tuple(data.classes[index] for index in present.tolist()),
            speakers=tuple(clips["speaker"]),
            genders=tuple(clips["gender"]),
            seed=seed,
            trainer=trainer,
            on_step=on_step,
        )
        pipelines = method.fit(features, rows, list(method.heads) if len(fold.test) else [method.primary])
        primary = pipelines[method.primary]
        scores = {}
        if len(fold.test):
            encoded = [primary.trunk(features) for features, _ in data.test_dataloader(fold)]
            for name, pipeline in pipelines.items():
                own = torch.cat([pipeline.head(batch[pipeline.head.takes]) for batch in encoded]).double()
                scores[name] = (
                    own.new_full((len(own), len(data.classes)), -torch.inf).index_copy(1, present, own).cpu()
                )
        return FoldResult(fold, scores, rows.curves, primary)

    with closing(
        side_by_side(fit, folds, MOST_FOLDS_AT_ONCE if ours else 1, on_exit=called_off.set)
    ) as results:
        yield from results
