"""Fitting a trunk and its heads on training rows, and scoring them on clips that are held out of those."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter

import torch
from torch import Tensor

from ser.parts import Development, Head, Inputs, Ratings, TrainingRows
from ser.parts.inputs import fit_on
from ser.parts.targets import Target
from ser.pipeline.trunk import Trunk


class InUnits(Head, kind="in_units"):
    """A fitted head of standardised ratings, with their `mean` and `deviation` (ratings,) put back."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head, self.takes = head, head.takes

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(inputs).double() * self.deviation + self.mean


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
    units = None
    if isinstance(rows.target, Ratings):
        rows, units = _standardised(rows)
    trunk = copy.deepcopy(trunk).to(rows.device)
    encoded, at_heads = trunk.encode(features, fit=rows), rows.with_dev(trunk.encode)
    fitted = {name: copy.deepcopy(head).to(rows.device) for name, head in heads.items()}
    for name, head in fitted.items():
        fit_on(head, encoded[head.takes], at_heads.with_dev(itemgetter(head.takes)))
        if units:
            fitted[name] = InUnits(head)
            fitted[name].keep(**units)
    return trunk.eval(), fitted


def _standardised(rows: TrainingRows) -> tuple[TrainingRows, dict[str, Tensor]]:
    deviation, mean = torch.std_mean(rows.target.matrix.double(), dim=0, correction=0)
    deviation = deviation.where(deviation > 0, 1)

    def scaled(target: Target) -> Ratings:
        return Ratings(((target.matrix - mean) / deviation).float(), target.names)

    dev = rows.dev and Development(rows.dev.read, scaled(rows.dev.target))
    return replace(rows, target=scaled(rows.target), dev=dev), {"mean": mean, "deviation": deviation}


@torch.no_grad()
def held_out_scores(
    trunk: Trunk, heads: Mapping[str, Head], features: Mapping[str, Inputs], rows: TrainingRows, folds: int
) -> tuple[dict[str, Tensor], Target]:
    """Each head's scores (clips, names) on the development clips or inner folds, and their target."""
    features = {name: features[name] for name in trunk.names}
    if rows.dev:
        trials, target = [(features, rows, rows.dev.inputs)], rows.dev.target
    else:
        pairs = rows.inner_folds(folds)
        trials = [(take(features, train), rows.select(train), take(features, held)) for train, held in pairs]
        target = rows.target.take(torch.cat([held for _, held in pairs]))
    scores: dict[str, list[Tensor]] = {name: [] for name in heads}
    for inputs, own, judged in trials:
        inner = own.with_context(curves={}, chosen={}, on_epoch=lambda _: None)
        fitted_trunk, fitted = fit_copies(trunk, heads, inputs, inner)
        encoded = fitted_trunk.encode(judged)
        for name, head in fitted.items():
            scores[name].append(widen(encoded[head.takes].map(head).whole(), own.target.names, target.names))
    return {name: torch.cat(parts) for name, parts in scores.items()}, target
