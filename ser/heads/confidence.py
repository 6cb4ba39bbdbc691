"""How sure a head should be, from training clips that a trial fit did not see."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

LEAST_POWER, MOST_POWER = -1, 2  # of ten, for the factor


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


def sharpness_and_offsets(scores: Tensor, labels: Tensor, weights: Tensor) -> tuple[float, Tensor]:
    """As `sharpness`, with an offset for each class (classes,) that is added after the factor.

    The mean of a class of few clips is noisy, so its new clips lie further from it than those of others do
    from theirs. Scores that are fair on paper then shun it.
    """
    from scipy.optimize import minimize

    clips, classes = scores.shape
    values, shares = scores.double().cpu(), (weights / weights.sum()).double().cpu()[:, None]
    targets = _targets(values, labels.cpu())

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        offsets = torch.tensor(point[1:])
        fitted = (point[0] * values + offsets).log_softmax(dim=1)
        errors = shares * (fitted.exp() - targets)
        loss = offsets.square().sum() / (2 * clips) - (shares * targets * fitted).sum()
        gradient = [(errors * values).sum()[None], errors.sum(dim=0) + offsets / clips]
        return float(loss), torch.cat(gradient).numpy()

    bounds = [(10.0**LEAST_POWER, 10.0**MOST_POWER), *[(None, None)] * classes]
    best = minimize(loss_and_gradient, np.eye(1 + classes)[0], jac=True, bounds=bounds, tol=1e-9).x
    return float(best[0]), torch.tensor(best[1:]).to(scores)


def _targets(scores: Tensor, labels: Tensor) -> Tensor:
    """One imagined guess keeps the factor finite when there is no mistake."""
    clips, classes = scores.shape
    return (functional.one_hot(labels, classes).to(scores) * clips + 1 / classes) / (clips + 1)
