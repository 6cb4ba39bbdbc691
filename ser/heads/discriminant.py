"""Linear discriminant analysis for more inputs than clips."""

import torch
from torch import Tensor

from ser.errors import UserError
from ser.heads.confidence import sharpness, sharpness_and_offsets
from ser.parts import Head, TrainingRows
from ser.stages.algebra import class_means
from ser.support.settings import Positive

INNER_FOLDS = 4
LEAST_SPHERE = 1e-5  # of the total variance; keeps the scatter positive definite in float32


class Discriminant(Head, kind="discriminant"):
    """Gaussian classes of equal prior and one shared covariance, to which a sphere is added.

    The sphere's variance is `penalty` times the inputs' total, over the number of original clips: the more
    clips, the more their scatter is trusted. Inputs are not rescaled, so a stage's weights keep their effect.
    """

    centre: Tensor  # (width,)
    weight: Tensor  # (width, classes)
    bias: Tensor  # (classes,)

    def __init__(self, penalty: Positive = 0.5) -> None:
        super().__init__()
        self.penalty = penalty

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.keep(centre=inputs.mean(dim=0))
        values = inputs - self.centre
        weight, bias = self._solve(values, rows)
        factor, offsets = self._correction(values, rows)
        self.keep(weight=factor * weight, bias=factor * bias + offsets)

    def _solve(self, values: Tensor, rows: TrainingRows) -> tuple[Tensor, Tensor]:
        """Weights (width, classes) and biases (classes,), scaled so that scores differ by about 1."""
        labels = rows.labels.to(values.device)
        means = class_means(values, labels)
        residuals = (values - means[labels]) / len(values) ** 0.5
        originals = len(set(rows.origins)) or len(values)
        variance = float((values - values.mean(dim=0)).square_().sum()) / len(values) or 1.0  # `var` is slow
        sphere = variance * max(self.penalty / originals, LEAST_SPHERE)
        middle = means.mean(dim=0)
        contrasts = (means - middle).T
        if len(values) < values.shape[1]:  # Woodbury's identity leaves the smaller system
            explained = residuals.T @ _ridge(residuals @ residuals.T, sphere, residuals @ contrasts)
            weight = (contrasts - explained) / sphere
        else:
            weight = _ridge(residuals.T @ residuals, sphere, contrasts)
        separations = (contrasts * weight).sum(dim=0)
        spread = float(separations.mean()) or 1.0
        return weight / spread, -(middle @ weight + separations / 2) / spread

    def _correction(self, values: Tensor, rows: TrainingRows) -> tuple[float, Tensor | float]:
        """Fitted clips are separated perfectly, so a factor and offsets come from speakers held out."""
        try:
            folds = rows.inner_folds(INNER_FOLDS)
        except UserError:
            return 1.0, 0.0
        scores, held_out = [], []
        for train, held in folds:
            trial = rows.select(train)
            if trial.classes == rows.classes:
                weight, bias = self._solve(values[train], trial)
                scores.append(torch.addmm(bias, values[held], weight))
                held_out.append(held)
        if not scores:
            return 1.0, 0.0
        judges = torch.cat(held_out)
        labels = rows.labels[judges].to(values.device)
        if len(counts := labels.bincount()) < len(rows.classes) or not counts.all():
            # A class that no trial could test would be pushed down for ever.
            return sharpness(torch.cat(scores), labels, rows.weights[judges]), 0.0
        return sharpness_and_offsets(torch.cat(scores), labels, 1 / counts[labels])

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, classes)."""
        return torch.addmm(self.bias, inputs - self.centre, self.weight)


def _ridge(gram: Tensor, sphere: float, targets: Tensor) -> Tensor:
    """(gram + sphere · I)⁻¹ · targets. It overwrites `gram`."""
    gram.diagonal().add_(sphere)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(gram))
