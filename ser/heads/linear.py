"""A ridge classifier that tunes itself on its training rows."""

import torch
from torch import Tensor
from torch.nn import functional

from ser.heads.confidence import sharpness
from ser.parts import Head, TrainingRows
from ser.stages.algebra import principal_axes
from ser.stages.scaling import Standardise
from ser.support.settings import Positive


class Linear(Head, kind="linear"):
    """Ridge regression on one-hot classes.

    Exact leave-one-out predictions choose the penalty, unless it is given, and the softmax's temperature.
    `penalty` is in units of the inputs' total variance. Turn `standardise` off if a stage has weighted them.
    """

    centre: Tensor  # (width,)
    weight: Tensor  # (width, classes)
    bias: Tensor  # (classes,)

    def __init__(
        self, penalty: Positive | None = None, standardise: bool = True, balanced: bool = True
    ) -> None:
        super().__init__()
        self.penalty, self.standardise, self.balanced = penalty, standardise, balanced

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        values = inputs.double()
        deviation = values.new_ones(values.shape[1])
        if self.standardise:
            scale = Standardise()
            scale.fit(values, rows)
            deviation = scale.deviation
        targets = functional.one_hot(rows.labels).to(values)
        shares = rows.weights.to(values) if self.balanced else torch.ones_like(values[:, 0])
        shares = shares / shares.sum()
        centre, prior, root = shares @ values, shares @ targets, shares.sqrt()[:, None]
        design, response = (values - centre).div_(deviation).mul_(root), (targets - prior) * root

        # In the design's left singular vectors, every penalty costs only a few thin products.
        variances, basis = principal_axes(design.T)
        projected = basis.T @ response
        grid = torch.logspace(2, -4, 25) if self.penalty is None else torch.tensor([self.penalty])
        penalties = grid.to(values) * variances.sum()
        kept = variances / (variances + penalties[:, None])  # (penalties, rank)
        residuals = response - basis @ (kept[..., None] * projected)
        # The errors had each clip been left out, and its distorted copies with it.
        families = rows.families.to(values.device)
        own, bias = basis[families], root[families]
        leverage = torch.stack([(own * share) @ own.mT for share in kept]) + bias @ bias.mT
        identity = (1 + 1e-12) * torch.eye(families.shape[1]).to(values)
        errors = torch.empty_like(residuals)
        errors[:, families] = torch.linalg.solve(identity - leverage, residuals[:, families])
        # A class's only clip, left out, says nothing about the penalty.
        judges = (rows.counts[rows.labels] > families.shape[1]).to(values.device)
        best = errors[:, judges].square().sum(dim=(1, 2)).argmin() if judges.any() else len(penalties) // 2

        weight = (
            design.T @ (basis @ (projected / (variances + penalties[best])[:, None])) / deviation[:, None]
        )
        held_out = targets - errors[best] / root
        factor = sharpness(held_out[judges], rows.labels.to(values.device)[judges], shares[judges])
        self.keep(
            centre=centre.to(inputs), weight=(factor * weight).to(inputs), bias=(factor * prior).to(inputs)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs - self.centre, self.weight)
