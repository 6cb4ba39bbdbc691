"""Gradient training under Lightning, which takes seconds to import: import this inside `fit`."""

from ser.training.plan import cross_entropy, squared_error
from ser.training.trainer import train, train_together

__all__ = ["cross_entropy", "squared_error", "train", "train_together"]
