"""Ridge regression that tunes itself on its training rows."""

import torch
from torch import Tensor

from ser.heads.confidence import share_logits, sharpness
from ser.heads.ridge import spread_factors
from ser.parts import Head, TrainingRows
from ser.parts.targets import loss_weights
from ser.stages.algebra import principal_axes
from ser.stages.scaling import Standardise
from ser.support.settings import Positive


class Linear(Head, kind="linear"):
    """Ridge regression on one-hot classes, shares or ratings.

    Exact leave-one-out predictions choose the penalty, unless it is given, and the softmax's temperature.
    `penalty` is in units of the inputs' total variance. Turn `standardise` off if a stage has weighted them.
    """

    learns = ("classes", "votes", "ratings")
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
        targets = rows.target.matrix.to(values)
        shares = loss_weights(rows.target).to(values) if self.balanced else torch.ones_like(values[:, 0])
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
        is_rated = rows.target.kind == "ratings"
        judges = torch.ones_like(shares).bool() if is_rated else rows.counts[rows.labels] > families.shape[1]
        best = errors[:, judges].square().sum(dim=(1, 2)).argmin() if judges.any() else len(penalties) // 2

        weight = (
            design.T @ (basis @ (projected / (variances + penalties[best])[:, None])) / deviation[:, None]
        )
        held_out = targets - errors[best] / root
        if is_rated:
            weight, bias = weight * spread_factors(held_out, targets), prior
        elif rows.target.kind == "votes":
            mixing, offsets = share_logits(held_out, targets)
            weight, bias = weight @ mixing, prior @ mixing + offsets
        else:
            factor = sharpness(held_out[judges], rows.labels[judges], shares[judges])
            weight, bias = factor * weight, factor * prior
        self.keep(centre=centre.to(inputs), weight=weight.to(inputs), bias=bias.to(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs - self.centre, self.weight)
