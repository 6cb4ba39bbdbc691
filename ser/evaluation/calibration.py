"""One temperature, so that a saved model's probabilities mean what they say. It changes no prediction."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

BISECTIONS = 50
LOG_RANGE = 12.0  # temperatures from e^-12 to e^12


def fit_temperature(scores: Tensor, labels: Tensor) -> float:
    """The temperature at which the mean confidence in held-out `scores` (clips, classes) is their accuracy.

    Confidence falls as the temperature rises, so bisection finds it. Unlike the likelihood's optimum, it
    is not swayed by a few wild scores, nor by a class that a training fold lacked. Given shares
    (clips, classes) for `labels` (clips,), the accuracy is the agreement with one listener.
    """
    said = scores.argmax(dim=1)
    right = said == labels if labels.ndim == 1 else labels.gather(1, said[:, None])
    # Laplace's rule keeps a faultless cross-validation from promising certainty.
    accuracy = (right.sum() + 1) / (len(labels) + 2)
    low, high = torch.tensor([-LOG_RANGE, LOG_RANGE], dtype=torch.float64)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        confidence = (scores / middle.exp()).softmax(dim=1).amax(dim=1).mean()
        low, high = (middle, high) if confidence > accuracy else (low, middle)
    return middle.exp().item()


def confidence_across_folds(
    scores: Tensor, labels: Tensor, clips: np.ndarray, folds: Iterable[np.ndarray], judged: Tensor
) -> np.ndarray | None:
    """The confidence (..., rows) of `judged` (..., rows, classes), calibrated without each row's fold.

    Temperatures are fitted on `scores` (rows, classes). `clips` (rows,) numbers each row's clip, and `folds`
    lists each fold's rows. None if a fold has no other.
    """
    confidence = np.empty(judged.shape[:-1])
    for own in folds:
        others = np.flatnonzero(~np.isin(clips, clips[own]))  # a clip may be tested in several folds
        if not len(others):
            return None
        temperature = fit_temperature(scores[others], labels[others])
        confidence[..., own] = (judged[..., own, :] / temperature).softmax(dim=-1).amax(dim=-1).numpy()
    return confidence
