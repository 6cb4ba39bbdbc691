"""Networks of Gaussian units with linear outputs: grown greedily, or clustered and then trained."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ser.parts import Head, TrainingRows
from ser.parts.targets import loss_weights
from ser.stages.codebooks import lbg
from ser.stages.scaling import Standardise
from ser.support.distances import pieces, squared_distances
from ser.support.memory import check_memory
from ser.support.settings import Count, Natural, Positive, Size

# A unit adds nothing once the chosen ones explain all but this share of its squared norm.
DEPENDENT = 1e-10


def gaussians(inputs: Tensor, centres: Tensor, spread: Tensor | float) -> Tensor:
    """(rows, width), (units, width) -> (rows, units). A unit answers one half at a distance of `spread`."""
    return (squared_distances(inputs, centres) / -(spread**2)).clamp_min(-60).exp2()  # no denormals


def choose_units(answers: Tensor, targets: Tensor, weights: Tensor, count: int) -> list[int]:
    """Up to `count` columns of `answers` (rows, candidates), each cutting the squared error most.

    The error is that of `targets` (rows, outputs), weighted by `weights` (rows,), with a bias and all
    output weights refitted. Orthogonal least squares finds it for every candidate in one product a step.
    """
    root = weights.sqrt()[:, None]
    answers, targets = answers * root, targets * root
    norms = torch.linalg.vector_norm(answers, dim=0).square()
    negligible = DEPENDENT * norms
    overlaps = answers.T @ targets
    solved = DEPENDENT * targets.square().sum()
    basis = F.normalize(root.T)  # (1 + chosen, rows), orthonormal; the first is the bias
    chosen: list[int] = []
    for _ in range(count):
        along = basis[-1] @ answers
        norms = norms - along.square()
        overlaps = overlaps - along[:, None] * (basis[-1] @ targets)
        gain, best = (overlaps.square().sum(dim=1) / norms).where(norms > negligible, 0).max(dim=0)
        if gain <= solved:
            break
        chosen.append(int(best))
        column = answers[:, best]
        for _ in range(2):  # once is not enough for columns this nearly parallel
            column = column - (basis @ column) @ basis
        basis = torch.cat([basis, F.normalize(column[None])])
    return chosen


def fit_outputs(
    inputs: Tensor, centres: Tensor, spread: float, rows: TrainingRows, ridge: float
) -> tuple[Tensor, Tensor]:
    """Weights (classes, units) and biases (classes,) by least squares, in which classes count equally."""
    units, classes = len(centres), len(rows.target.names)
    moments = inputs.new_zeros(units + 1, units + 1 + classes, dtype=torch.float64)
    split = partial(pieces, width=units + 1)
    parts = map(split, (inputs, rows.target.matrix, loss_weights(rows.target)))
    for piece, targets, weights in zip(*parts, strict=True):
        design = F.pad(gaussians(piece, centres, spread).double(), (0, 1), value=1)
        moments += (design.T * weights) @ torch.cat([design, targets], dim=1)
    gram, right = (moments / len(inputs)).split([units + 1, classes], dim=1)
    gram.diagonal()[:units] += ridge
    solution = torch.linalg.solve(gram, right).to(inputs.dtype)
    return solution[:units].T.contiguous(), solution[units].contiguous()


def as_logits(outputs: Tensor) -> Tensor:
    """Estimates of one-hot labels (rows, classes) -> scores whose softmax matches them near chance."""
    return outputs * outputs.shape[1]


class GaussianHead(Head):
    """Measures distances in root-mean-square standard deviations, so that a spread suits any width."""

    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise()

    def scaled(self, inputs: Tensor) -> Tensor:
        return self.standardise(inputs) / math.sqrt(inputs.shape[1])


class RBFN(GaussianHead, kind="rbfn"):
    """Units centred on training clips, added one at a time where they cut the error most.

    Centres are drawn from a seeded sample of `candidates` clips, which bounds the memory.
    """

    learns = ("classes", "votes", "ratings")
    centres: Tensor  # (units, width)
    weight: Tensor  # (classes, units)
    bias: Tensor  # (classes,)

    def __init__(self, units: Count = 40, spread: Positive = 2.1, candidates: Count = 3000) -> None:
        super().__init__()
        self.units, self.spread, self.candidates = units, spread, candidates

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.standardise.fit(inputs, rows)
        points = self.scaled(inputs).double()  # wide units are so alike that their weights cancel
        sample = torch.randperm(len(points), generator=rows.generator())[: self.candidates]
        candidates = points[sample.sort().values.to(points.device)]
        answers = torch.cat([gaussians(p, candidates, self.spread) for p in pieces(points, len(candidates))])
        targets, weights = rows.target.matrix.double(), loss_weights(rows.target).double()
        centres = candidates[choose_units(answers, targets, weights, self.units)]
        weight, bias = fit_outputs(points, centres, self.spread, rows, ridge=1e-13)
        if rows.target.kind == "ratings":
            weight, bias = weight / len(bias), bias / len(bias)  # which `as_logits` undoes
        self.keep(centres=centres, weight=weight, bias=bias)

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, classes)"""
        answers = gaussians(self.scaled(inputs).double(), self.centres, self.spread)
        return as_logits(F.linear(answers, self.weight, self.bias)).to(inputs.dtype)


class GaussianNetwork(nn.Module):
    """(rows, width) -> (rows, classes), with trainable centres, spreads and outputs."""

    def __init__(self, centres: Tensor, spreads: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.centres, self.log_spreads = nn.Parameter(centres), nn.Parameter(spreads.log())
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return F.linear(gaussians(inputs, self.centres, self.log_spreads.exp()), self.weight, self.bias)


def squared_error(outputs: Tensor, expected: Tensor) -> Tensor:
    """(batch, classes), and labels (batch,) or shares -> each row's loss (batch,)."""
    return (
        (outputs - (F.one_hot(expected, outputs.shape[1]) if expected.ndim == 1 else expected))
        .square()
        .sum(dim=1)
    )


class ClusteredRBF(GaussianHead, kind="clustered_rbf"):
    """For many rows, such as frames: LBG centres and least-squares outputs, then all trained together."""

    has_network = True
    learns = ("classes", "votes")
    centres: Tensor  # (units, width)
    spreads: Tensor  # (units,)
    weight: Tensor  # (classes, units)
    bias: Tensor  # (classes,)

    def __init__(
        self,
        units: Size = 64,
        spread: Positive = 1.0,
        learning_rate: Positive = 0.001,
        epochs: Natural = 5,
        batch_size: Count = 512,
    ) -> None:
        super().__init__()
        self.units, self.spread, self.learning_rate = units, spread, learning_rate
        self.epochs, self.batch_size = epochs, batch_size

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        check_memory(f"Least squares for units={self.units}", 16 * self.units**2)  # a matrix, and its factor

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.standardise.fit(inputs, rows)
        points = self.scaled(inputs)
        centres, _ = lbg(points, self.units, threshold=0.01)
        outputs = fit_outputs(points, centres, self.spread, rows, ridge=1e-5)
        network = GaussianNetwork(centres, centres.new_full((self.units,), self.spread), *outputs)
        if self.epochs:
            from ser.training import train

            train(
                "rbf",
                network,
                points,
                rows,
                epochs=self.epochs,
                batch_size=self.batch_size,
                optimiser=partial(torch.optim.Adam, lr=self.learning_rate, fused=True),
                loss=squared_error,
                dev=rows.dev and rows.dev.map(self.scaled),
                is_small=True,
            )
        spreads = network.log_spreads.exp()
        self.keep(centres=network.centres, spreads=spreads, weight=network.weight, bias=network.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        """(rows, width) -> (rows, classes)"""
        answers = gaussians(self.scaled(inputs), self.centres, self.spreads)
        return as_logits(F.linear(answers, self.weight, self.bias))
