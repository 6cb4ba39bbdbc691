"""Which of an encoder's layers carry the target, judged inside the training fold."""

from functools import partial
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn import functional

from ser.errors import UserError
from ser.parts import Inputs, Stage, TrainingRows, in_batches
from ser.parts.inputs import HELD_BYTES
from ser.parts.rows import InnerFolds
from ser.parts.targets import loss_weights
from ser.stages.algebra import add_products, mirrored, ridge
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

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        layers, width = inputs.first.shape[1:]
        self.keep(chosen=torch.arange(layers, device=inputs.device))
        if self.count >= layers:
            return
        originals = rows.families[:, 0]  # distorted copies would multiply the cost
        inputs, own = inputs[originals].held_if_small(), rows.select(originals)
        try:
            folds = own.inner_folds(self.folds)
        except UserError:
            return  # too few clips to hold any out, so no layer is dropped
        scale = Standardise()
        scale.fit(inputs, own)
        error = _error_by_clips if len(inputs) <= width else _error_by_inputs
        errors = []
        at_once = max(1, layers * HELD_BYTES // inputs.size_in_bytes)  # each group costs a pass over the disk
        for group in torch.arange(layers, device=inputs.device).split(at_once):
            scaled = inputs.map(partial(_standardised, scale, group))
            errors += [
                error(scaled.map(itemgetter((slice(None), at))), own, folds, self.penalty)
                for at in range(len(group))
            ]
        self.keep(chosen=torch.stack(errors).argsort(stable=True)[: self.count].sort().values)
        rows.context.chosen["layers"] = (self.chosen + 1).tolist()

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, layers, width) -> (clips, count · width)."""
        return inputs[:, self.chosen].flatten(1)


def _standardised(scale: Standardise, layers: Tensor, maps: Tensor) -> Tensor:
    return (maps[:, layers] - scale.mean[layers]) / scale.deviation[layers]


def _problem(values: Tensor, clips: Tensor, rows: TrainingRows) -> tuple[Tensor, Tensor]:
    """The design (clips, width + 1), whose constant is the bias, and the targets, both weighted."""
    root = loss_weights(rows.target)[clips, None].sqrt()
    design = functional.pad(values / values.shape[1] ** 0.5, (0, 1), value=1)
    return root * design, root * rows.target.take(clips).matrix


def _error_by_clips(layer: Inputs, rows: TrainingRows, folds: InnerFolds, penalty: float) -> Tensor:
    """The squared error over the held-out clips, from the products of each pair of clips."""
    design, targets = _problem(layer.whole(), torch.arange(len(layer), device=layer.device), rows)
    kernel, targets = (design @ design.T).double(), targets.double()
    errors = [
        kernel[held][:, train] @ ridge(kernel[train][:, train], penalty, targets[train]) - targets[held]
        for train, held in folds
    ]
    return torch.cat(errors).square().sum()


def _error_by_inputs(layer: Inputs, rows: TrainingRows, folds: InnerFolds, penalty: float) -> Tensor:
    """The same from the products of each pair of inputs and targets, in time linear in the clips."""
    width = layer.first.shape[1] + 1

    def products(clips: Tensor) -> Tensor:
        total = layer.first.new_zeros((width + len(rows.target.names),) * 2)
        for own, values in layer.pieces(clips):
            add_products(total, torch.cat(_problem(values, own, rows), dim=1))
        return mirrored(total)

    train = folds[0][0]
    never_held = train[~torch.isin(train, torch.cat([held for _, held in folds]))]
    parts = [products(held) for _, held in folds]
    whole, errors = sum(parts, products(never_held)), []
    for part in parts:
        seen = (whole - part).double()
        weight = ridge(seen[:width, :width].contiguous(), penalty, seen[:width, width:])
        residual = torch.cat([weight, -torch.eye(len(rows.target.names)).to(weight)])
        errors.append((residual * (part.double() @ residual)).sum())
    return torch.stack(errors).sum()
