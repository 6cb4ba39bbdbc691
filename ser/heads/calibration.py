"""How sure a head should be, from training clips that a trial fit did not see."""

import torch
from torch import Tensor
from torch.nn import functional


def halves(labels: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Indices (seen, unseen) of two trials that divide each class. A class's only clip is always seen."""
    order = labels.argsort(stable=True)
    alone = labels.bincount()[labels[order]] == 1
    odd = torch.arange(len(order), device=order.device) % 2 == 1
    return [] if alone.all() else [(order[side | alone], order[~side & ~alone]) for side in (odd, ~odd)]


def sharpness(scores: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The positive factor on held-out `scores` (clips, classes) whose softmax best predicts `labels`."""
    if not len(scores):
        return 1.0
    # One imagined guess keeps the factor finite when there is no mistake.
    clips, classes = scores.shape
    targets = (functional.one_hot(labels, classes).to(scores) * clips + 1 / classes) / (clips + 1)
    factors = torch.logspace(-1, 2, 61).to(scores)
    likelihoods = ((factors[:, None, None] * scores).log_softmax(dim=2) * targets).sum(dim=2)
    return float(factors[(likelihoods @ weights.to(scores)).argmax()])
