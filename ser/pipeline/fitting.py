"""Fitting a trunk and its heads on training rows, and scoring them on inner folds of those rows."""

import copy
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from ser.frames import Value
from ser.parts import Head, TrainingRows
from ser.pipeline.trunk import Trunk

_loading = threading.Lock()


def take(features: Mapping[str, Value], clips: Tensor) -> dict[str, Value]:
    return {name: value[clips] for name, value in features.items()}


def widen(scores: Tensor, own: tuple[str, ...], classes: tuple[str, ...]) -> Tensor:
    """(clips, own classes) -> (clips, classes) in float64: -inf for a class that training lacked."""
    places = torch.tensor([classes.index(name) for name in own], device=scores.device)
    wide = scores.new_full((len(scores), len(classes)), -torch.inf, dtype=torch.float64)
    return wide.index_copy(1, places, scores.double())


@cache
def _load_linear_algebra(device: torch.device) -> None:
    """torch loads CUDA's at the first call, and raises if two threads, such as folds, make it at once."""
    torch.linalg.cholesky(torch.ones(1, 1, device=device))


@torch.no_grad()
def fit_copies(
    trunk: Trunk, heads: Mapping[str, Head], features: Mapping[str, Value], rows: TrainingRows
) -> tuple[Trunk, dict[str, Head]]:
    """Fitted copies. The originals stay unfitted, so that no fold starts from another's numbers."""
    device = rows.labels.device
    if device.type == "cuda":
        with _loading:
            _load_linear_algebra(device)
    trunk = copy.deepcopy(trunk).to(device)
    encoded = trunk(features, fit=rows)
    fitted = {name: copy.deepcopy(head).to(device) for name, head in heads.items()}
    for head in fitted.values():
        with torch.enable_grad():
            head.fit(encoded[head.takes], rows)
        head.eval()
    return trunk.eval(), fitted


@torch.no_grad()
def inner_scores(
    trunk: Trunk,
    heads: Mapping[str, Head],
    features: Mapping[str, Value],
    rows: TrainingRows,
    folds: list[tuple[Tensor, Tensor]],
) -> tuple[dict[str, Tensor], Tensor]:
    """Each head's scores (clips, classes) for the clips that `folds` hold out, and their labels (clips,)."""
    features = {name: features[name] for name in trunk.names}
    scores: dict[str, list[Tensor]] = {name: [] for name in heads}
    for train, held in folds:
        inner = replace(rows.select(train), curves={}, chosen={})
        fitted_trunk, fitted = fit_copies(trunk, heads, take(features, train), inner)
        encoded = fitted_trunk(take(features, held))
        for name, head in fitted.items():
            scores[name].append(widen(head(encoded[head.takes]), inner.classes, rows.classes))
    labels = rows.labels[torch.cat([held for _, held in folds])]
    return {name: torch.cat(parts) for name, parts in scores.items()}, labels
