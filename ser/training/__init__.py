"""Gradient training under Lightning, which takes seconds to import: import this inside `fit`."""

from ser.training.trainer import cross_entropy, train

__all__ = ["cross_entropy", "train"]
