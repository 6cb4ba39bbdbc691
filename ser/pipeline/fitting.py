"""Fitting a trunk and its heads on training rows, and scoring them on inner folds of those rows."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor

from ser.parts import Head, Inputs, TrainingRows
from ser.parts.inputs import fit_on
from ser.parts.rows import InnerFolds
from ser.pipeline.trunk import Trunk


def take(features: Mapping[str, Inputs], clips: Tensor) -> dict[str, Inputs]:
    return {name: value[clips] for name, value in features.items()}


def widen(scores: Tensor, own: tuple[str, ...], classes: tuple[str, ...]) -> Tensor:
    """(clips, own classes) -> (clips, classes) in float64: -inf for a class that training lacked."""
    places = torch.tensor([classes.index(name) for name in own], device=scores.device)
    wide = scores.new_full((len(scores), len(classes)), -torch.inf, dtype=torch.float64)
    return wide.index_copy(1, places, scores.double())


@torch.no_grad()
def fit_copies(
    trunk: Trunk, heads: Mapping[str, Head], features: Mapping[str, Inputs], rows: TrainingRows
) -> tuple[Trunk, dict[str, Head]]:
    """Fitted copies. The originals stay unfitted, so that no fold starts from another's numbers."""
    device = rows.labels.device
    trunk = copy.deepcopy(trunk).to(device)
    encoded = trunk.encode(features, fit=rows)
    fitted = {name: copy.deepcopy(head).to(device) for name, head in heads.items()}
    for head in fitted.values():
        fit_on(head, encoded[head.takes], rows)
    return trunk.eval(), fitted


@torch.no_grad()
def inner_scores(
    trunk: Trunk,
    heads: Mapping[str, Head],
    features: Mapping[str, Inputs],
    rows: TrainingRows,
    folds: InnerFolds,
) -> tuple[dict[str, Tensor], Tensor]:
    """Each head's scores (clips, classes) for the clips that `folds` hold out, and their labels (clips,)."""
    features = {name: features[name] for name in trunk.names}
    scores: dict[str, list[Tensor]] = {name: [] for name in heads}
    for train, held in folds:
        inner = rows.select(train).with_context(curves={}, chosen={})
        fitted_trunk, fitted = fit_copies(trunk, heads, take(features, train), inner)
        encoded = fitted_trunk.encode(take(features, held))
        for name, head in fitted.items():
            scores[name].append(widen(encoded[head.takes].map(head).whole(), inner.classes, rows.classes))
    labels = rows.labels[torch.cat([held for _, held in folds])]
    return {name: torch.cat(parts) for name, parts in scores.items()}, labels
