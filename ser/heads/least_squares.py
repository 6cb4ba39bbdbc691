"""Ridge regression on any of a fit's clips, in time linear in the clips once they outnumber the inputs."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from ser.errors import UserError
from ser.parts import Inputs, TrainingRows
from ser.parts.rows import InnerFolds
from ser.stages.algebra import add_products, ridge, row_products

INNER_FOLDS = 4
ENOUGH_HELD_OUT = 1000  # clips; further inner folds would change little
COPY_WORTH = 0.25  # of a clip: a distorted copy tells less that is new
LEAST_SHRINKAGE = 1e-5  # of the total variance; keeps the scatter positive definite in float32

Linear = tuple[Tensor, Tensor]  # weights (width, outputs) and biases (outputs,)


def shrinkage(penalty: float, variance: Tensor, count: int, rows: TrainingRows) -> float:
    """What is added to the covariance of `count` of the `rows`, with the same share of distorted copies."""
    copies = max(1, len(set(rows.distortions))) - 1
    clips = count * (1 + COPY_WORTH * copies) / (1 + copies)
    return (max(float(variance), 0.0) or 1.0) * max(penalty / clips, LEAST_SHRINKAGE)


def trial_folds(rows: TrainingRows) -> InnerFolds:
    """As many inner folds as hold out enough clips. There may be none."""
    folds: InnerFolds = []
    with suppress(UserError):
        for fold in rows.inner_folds(INNER_FOLDS):
            if sum(len(held) for _, held in folds) < ENOUGH_HELD_OUT:
                folds.append(fold)
    return folds


class LeastSquares:
    """From `inputs` (clips, width), less `centre`, to the target of `rows`."""

    def __init__(self, inputs: Inputs, centre: Tensor, rows: TrainingRows) -> None:
        self.inputs, self.centre, self.rows = inputs, centre, rows
        self.targets = rows.target.matrix.to(centre)
        self.every = torch.arange(len(inputs), device=inputs.device)
        self.by_clips = len(inputs) < len(centre)
        if self.by_clips:
            self.values = inputs.whole() - centre
            self.products = row_products(self.values)
        else:
            self.sums = self._sums(self.every)

    def solver(self, train: Tensor) -> Callable[[float], Linear]:
        """A penalty -> the fit on the clips `train`."""
        level = self.targets[train].mean(dim=0)
        if self.by_clips:
            gram, right = self.products[train][:, train], self.targets[train] - level
            gram -= gram.mean(dim=0)
            gram -= gram.mean(dim=1, keepdim=True)
            mean = self.values[train].mean(dim=0)
        else:
            others = self._sums(self.every[~torch.isin(self.every, train)])
            gram, right, total = (
                part.neg_().add_(whole) for whole, part in zip(self.sums, others, strict=True)
            )
            mean = total / len(train)
            gram, right = gram.addr_(total, mean, alpha=-1), right.addr_(total, level, alpha=-1)
        variance = gram.diagonal().double().sum() / len(train)

        def solve(penalty: float) -> Linear:
            weight = ridge(
                gram.clone(), len(train) * shrinkage(penalty, variance, len(train), self.rows), right
            )
            if self.by_clips:
                weight = self.values[train].T @ (weight - weight.mean(dim=0))
            return weight, level - mean @ weight

        return solve

    def outputs(self, fit: Linear, clips: Tensor) -> Tensor:
        """(clips, outputs)."""
        return torch.cat(
            [torch.addmm(fit[1], own - self.centre, fit[0]) for _, own in self.inputs.pieces(clips)]
        )

    def _sums(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Of the inputs' products with each other and with the targets, and of the inputs."""
        width = len(self.centre)
        gram, right, total = (self.centre.new_zeros(width, *n) for n in ([width], self.targets.shape[1:], []))
        for own, batch in self.inputs.pieces(clips):
            values = batch - self.centre
            add_products(gram, values)
            right.addmm_(values.T, self.targets[own])
            total += values.sum(dim=0)
        return gram, right, total
