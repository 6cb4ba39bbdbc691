"""Stratified folds that keep linked rows together, for protocols and for inner folds alike."""

import warnings

import numpy as np


def stratified(labels: np.ndarray, units: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """(rows,) each row's fold. Rows of one of `units`, which count from 0, stay together."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    warnings.filterwarnings("ignore", "The least populated class")  # a rare label misses some folds
    if units.max() + 1 == len(labels):
        parts = StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels)
    else:
        shuffled = np.random.default_rng(seed).permutation(units.max() + 1)[units]
        parts = StratifiedGroupKFold(folds).split(labels, labels, shuffled)
    assigned = np.empty(len(labels), int)
    for number, (_, test) in enumerate(parts):
        assigned[test] = number
    return assigned
