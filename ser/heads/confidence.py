"""How sure a head should be, from training clips that a trial fit did not see."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

LEAST_POWER, MOST_POWER = -1, 2  # of ten, for the factor
RARITY_UNIT, RARITY_PRIOR, REST_PRIOR = 30, 2e-4, 10  # a free rest would fit the held-out speakers' quirks
MIXING_PRIOR = 0.3  # on all but one factor, so that few clips fit no quirks either


def halves(labels: Tensor, families: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Indices (seen, unseen) of two trials that divide each class. A class's only original is always seen.

    `labels` is (clips,). The clips in a row of `families` (originals, versions) stay together.
    """
    labels, order = labels[families[:, 0]].sort(stable=True)
    alone = labels.bincount()[labels] == 1
    if alone.all():
        return []
    odd = torch.arange(len(order), device=order.device) % 2 == 1
    families = families[order]
    return [(families[side | alone].flatten(), families[~side & ~alone].flatten()) for side in (odd, ~odd)]


def sharpness(scores: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The positive factor on held-out `scores` (clips, classes) whose softmax best predicts `labels`."""
    if not len(scores):
        return 1.0
    targets, factors = _targets(scores, labels), torch.logspace(LEAST_POWER, MOST_POWER, 61).to(scores)
    likelihoods = ((factors[:, None, None] * scores).log_softmax(dim=2) * targets).sum(dim=2)
    return float(factors[(likelihoods @ weights.to(scores)).argmax()])


def sharpness_and_offsets(scores: Tensor, labels: Tensor) -> tuple[float, Tensor]:
    """As `sharpness` with classes balanced, and an offset for each class (classes,) to add after the factor.

    The mean of n clips errs by a variance of 1 / n, so a rare class's new clips lie far from it, and scores
    that are fair on paper shun it. The offsets are a multiple of 1 / n, and a small rest for each class.
    """
    from scipy.optimize import minimize

    values, labels, (clips, classes) = scores.double().cpu(), labels.cpu(), scores.shape
    inverse, targets = 1 / labels.bincount().double(), _targets(scores.double().cpu(), labels.cpu())
    shares, rarity = inverse[labels, None] / classes, RARITY_UNIT * (inverse - inverse.mean())
    prior = torch.tensor([0, RARITY_PRIOR, *[REST_PRIOR / clips] * classes], dtype=torch.float64)

    def offsets(point: Tensor) -> Tensor:
        return point[1] * rarity + point[2:]

    def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(numbers)
        fitted = (point[0] * values + offsets(point)).log_softmax(dim=1)
        errors = shares * (fitted.exp() - targets)
        by_class = errors.sum(dim=0)
        gradient = torch.cat([(errors * values).sum()[None], (by_class @ rarity)[None], by_class])
        loss = prior @ point.square() / 2 - (shares * targets * fitted).sum()
        return float(loss), (gradient + prior * point).numpy()

    bounds = [(10.0**LEAST_POWER, 10.0**MOST_POWER), (0, None), *[(None, None)] * classes]
    best = torch.tensor(
        minimize(loss_and_gradient, np.eye(2 + classes)[0], jac=True, bounds=bounds, tol=1e-9).x
    )
    return float(best[0]), offsets(best).to(scores)


def share_logits(outputs: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Estimates of `shares` (clips, classes) -> the matrix and offsets that make the best logits of them."""
    from scipy.optimize import minimize

    values, targets, (clips, classes) = outputs.double().cpu(), shares.double().cpu(), outputs.shape
    design, identity = functional.pad(values, (0, 1), value=1), torch.eye(classes + 1, classes).double()

    def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        factor, rest = numbers[0], torch.tensor(numbers[1:]).view_as(identity)
        fitted = (design @ (factor * identity + rest)).log_softmax(dim=1)
        slope = design.T @ (fitted.exp() - targets) / clips
        loss = (MIXING_PRIOR * rest.square().sum() / 2 - (targets * fitted).sum()) / clips
        return float(loss), np.append((slope * identity).sum(), slope + MIXING_PRIOR * rest / clips)

    bounds = [(10.0**LEAST_POWER, 10.0**MOST_POWER), *[(None, None)] * identity.numel()]
    best = minimize(loss_and_gradient, np.eye(len(bounds))[0], jac=True, bounds=bounds, tol=1e-10).x
    whole = (best[0] * identity + torch.tensor(best[1:]).view_as(identity)).to(outputs)
    return whole[:-1], whole[-1]


def _targets(scores: Tensor, labels: Tensor) -> Tensor:
    """One imagined guess keeps the factor finite when there is no mistake."""
    clips, classes = scores.shape
    return (functional.one_hot(labels, classes).to(scores) * clips + 1 / classes) / (clips + 1)
