"""Which of an encoder's layers carry the labels, judged inside the training fold."""

import torch
from torch import Tensor
from torch.nn import functional

from ser.errors import UserError
from ser.parts import Stage, TrainingRows
from ser.stages.scaling import Standardise
from ser.support.settings import Count, Folds, Positive


class ChooseLayers(Stage, kind="choose_layers"):
    """Keeps the `count` layers on which ridge regression errs least for held-out speakers.

    It goes by squared error, which tells layers apart even when they all get every clip right.
    `penalty` is in units of a layer's total variance.
    """

    takes = ("map",)
    chosen: Tensor  # (count,) rising indices

    def __init__(self, count: Count = 6, folds: Folds = 4, penalty: Positive = 0.1) -> None:
        super().__init__()
        self.count, self.folds, self.penalty = count, folds, penalty

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.keep(chosen=torch.arange(inputs.shape[1], device=inputs.device))
        if self.count >= inputs.shape[1]:
            return
        originals = rows.families[:, 0]  # distorted copies would multiply the cost
        own = rows.select(originals)
        try:
            folds = own.inner_folds(self.folds)
        except UserError:
            return  # too few clips to hold any out, so no layer is dropped
        errors = torch.stack([self._error(layer[originals], own, folds) for layer in inputs.unbind(dim=1)])
        self.keep(chosen=errors.argsort(stable=True)[: self.count].sort().values)
        rows.chosen["layers"] = (self.chosen + 1).tolist()

    def _error(self, layer: Tensor, rows: TrainingRows, folds: list[tuple[Tensor, Tensor]]) -> Tensor:
        """(clips, width) -> the class-balanced squared error over the held-out clips."""
        scale = Standardise()
        scale.fit(layer, rows)
        values = scale(layer)
        kernel = (values @ values.T).double() / values.shape[1] + 1  # the constant is the bias
        targets, weights = functional.one_hot(rows.labels).to(kernel), rows.weights.to(kernel)
        error = kernel.new_zeros(())
        for train, held in folds:
            system = kernel[train][:, train] + (self.penalty / weights[train]).diag()
            duals = torch.cholesky_solve(targets[train], torch.linalg.cholesky(system))
            error += weights[held] @ (kernel[held][:, train] @ duals - targets[held]).square().sum(dim=1)
        return error

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, layers, width) -> (clips, count · width)."""
        return inputs[:, self.chosen].flatten(1)
