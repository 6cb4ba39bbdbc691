"""The nearest-reference classifier."""

import torch
from torch import Tensor

from ser.parts import Head, TrainingRows
from ser.stages.scaling import Standardise
from ser.support.distances import pieces, squared_distances
from ser.support.settings import Count


class NearestReference(Head, kind="nearest_reference"):
    """Scores a class by its nearest reference, among a seeded sample of `per_class` training rows.

    The cap bounds time and model size, and balances the classes that reach it.
    """

    references: Tensor  # (classes, references, width)

    def __init__(self, per_class: Count = 1000) -> None:
        super().__init__()
        self.per_class = per_class
        self.standardise = Standardise()

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.standardise.fit(inputs, rows)
        shuffled = torch.randperm(len(inputs), generator=rows.generator()).to(inputs.device)
        by_class = shuffled[rows.labels[shuffled].argsort(stable=True)]
        counts = rows.counts[:, None]
        # A small class repeats its rows, which changes no nearest distance.
        places = torch.arange(min(self.per_class, int(counts.max())), device=inputs.device) % counts
        self.keep(references=self.standardise(inputs[by_class[counts.cumsum(0) - counts + places]]))

    def forward(self, inputs: Tensor) -> Tensor:
        """(rows, width) -> (rows, classes): distances, negated."""
        references = self.references.flatten(0, 1).double()  # or a near tie would depend on the batch
        closest = [
            squared_distances(piece, references).unflatten(1, self.references.shape[:2]).amin(dim=2)
            for piece in pieces(self.standardise(inputs).double(), len(references))
        ]
        return -torch.cat(closest).sqrt().to(inputs.dtype)
