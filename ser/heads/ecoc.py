"""Error-correcting output codes: one two-way classifier a column, and the nearest code word wins."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ser.errors import UserError
from ser.heads.trees import Forest
from ser.parts import Head, TrainingRows
from ser.support.distances import pieces

DRAWS = 1000
MOST_CLASSES = 63  # a column is drawn as the bits of one 64-bit integer


@cache
def dense_code(classes: int, seed: int = 0) -> Tensor:
    """(classes, columns) booleans: of many random codes, the one whose closest rows are farthest apart.

    The first row is all false, so that no two columns are complements.
    """
    distinct = 2 ** (classes - 1) - 1
    columns = math.ceil(10 * math.log2(classes))
    if distinct <= columns:
        numbers = np.arange(distinct)[None]
    else:
        random = np.random.default_rng(seed)
        numbers = np.stack([random.choice(distinct, columns, replace=False) for _ in range(DRAWS)])
    codes = torch.from_numpy(2 * (numbers[:, None] + 1) >> np.arange(classes)[:, None] & 1).float()
    distances = torch.cdist(codes, codes, p=0) + columns * torch.eye(classes)
    return codes[distances.amin(dim=(1, 2)).argmax()].bool()


def side_weights(code: Tensor, sizes: Tensor) -> Tensor:
    """(2, classes, columns): each class's share of the false and the true side, given `sizes` (classes,)."""
    sides = torch.stack([~code, code]) * sizes.double()[:, None]
    return sides / sides.sum(dim=1, keepdim=True)


def favour(scores: Tensor, winners: Tensor) -> Tensor:
    """Raise each clip's winner (clips,) just above its other `scores` (clips, classes), if it is not."""
    winners = winners[:, None]
    rivals = scores.scatter(1, winners, -math.inf).amax(dim=1, keepdim=True)
    return scores.scatter(1, winners, torch.maximum(scores.gather(1, winners), rivals + 1e-3))


class ECOC(Head):
    """Subclasses fit all columns at once, and give their margins."""

    code: Tensor  # (classes, columns)
    sharpness = 5.0  # from a mean margin in [-1, 1] to a logit; it changes no decision

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        if len(classes) > MOST_CLASSES:
            raise UserError(f"ECOC heads take up to {MOST_CLASSES} labels, not {len(classes)}. Use 'gamma'.")

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.keep(code=dense_code(len(rows.classes), rows.seed).to(inputs.device, copy=True))
        self.fit_columns(inputs, rows)

    def fit_columns(self, inputs: Tensor, rows: TrainingRows) -> None:
        raise NotImplementedError

    def margins(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, columns) in float64, positive where a column answers true."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, classes) in float64."""
        signs = 2 * self.code.double().T - 1
        batches = pieces(inputs, max(inputs.shape[1], len(signs)))
        return torch.cat([self._decode(self.margins(batch), signs) for batch in batches])

    def _decode(self, margins: Tensor, signs: Tensor) -> Tensor:
        """(clips, columns) and the code as ±1 (columns, classes) -> (clips, classes)."""
        scores = self.sharpness * margins @ signs / len(signs)
        # The most agreeing bits is the least Hamming distance. The scores break its ties.
        answers = margins.sign().float().clamp_min_(0).sub_(0.5)  # a tied column answers false
        agreement = signs.T.float() @ answers.T  # (classes, clips): this way round is four times as fast
        farther = (agreement < agreement.amax(dim=0)).T
        return favour(scores, scores.masked_fill(farther, -math.inf).argmax(dim=1))


class TreeECOC(ECOC, kind="tree_ecoc"):
    """A CART for each column."""

    def __init__(self) -> None:
        super().__init__()
        self.forest = Forest()

    def fit_columns(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.forest.fit(inputs, self.code[rows.labels].long(), rows.weights, classes=2, seed=rows.seed)

    def margins(self, inputs: Tensor) -> Tensor:
        return self.forest(inputs).diff(dim=2)[..., 0]


class BayesECOC(ECOC, kind="bayes_ecoc"):
    """Gaussian naive Bayes for each column, in which every class counts equally."""

    centre: Tensor  # (width,)
    quadratic: Tensor  # (width, columns): the log odds are a polynomial in the centred inputs
    linear: Tensor  # (width, columns)
    constant: Tensor  # (columns,)

    def fit_columns(self, inputs: Tensor, rows: TrainingRows) -> None:
        centre = inputs.double().mean(dim=0)
        centred = inputs - centre
        averaging = torch.nn.functional.one_hot(rows.labels).double() / rows.counts
        shares = side_weights(self.code, torch.ones_like(rows.counts))
        mean = centred.T @ averaging @ shares  # (2, width, columns)
        variance = centred.square().T @ averaging @ shares - mean.square()
        spread = centred.square().mean(dim=0)[:, None]
        variance = variance + 1e-9 * spread.masked_fill(spread == 0, 1)
        log_prior = torch.stack([~self.code, self.code]).sum(dim=1).double().log()
        constant = log_prior - 0.5 * (mean.square() / variance + variance.log()).sum(dim=1)
        self.keep(
            centre=centre,
            quadratic=(-0.5 / variance).diff(dim=0)[0],
            linear=(mean / variance).diff(dim=0)[0],
            constant=constant.diff(dim=0)[0],
        )

    def margins(self, inputs: Tensor) -> Tensor:
        centred = inputs - self.centre
        return torch.tanh((centred.square() @ self.quadratic + centred @ self.linear + self.constant) / 2)
