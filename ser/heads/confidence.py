"""How sure a head should be, from training clips that a trial fit did not see."""

import torch
from torch import Tensor
from torch.nn import functional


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
    # One imagined guess keeps the factor finite when there is no mistake.
    clips, classes = scores.shape
    targets = (functional.one_hot(labels, classes).to(scores) * clips + 1 / classes) / (clips + 1)
    factors = torch.logspace(-1, 2, 61).to(scores)
    likelihoods = ((factors[:, None, None] * scores).log_softmax(dim=2) * targets).sum(dim=2)
    return float(factors[(likelihoods @ weights.to(scores)).argmax()])
