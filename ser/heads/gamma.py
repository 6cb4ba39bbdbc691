"""The gamma classifier, as histograms.

The Johnson-Möbius code is a thermometer code, so γ(x, y, θ) is 1 exactly when two quantised values differ
by at most θ. A class's score, the mean number of matching features over its patterns, is then a sum of
differences in cumulative histograms, whatever the number of patterns.
"""

from typing import Annotated

import msgspec
import torch
from torch import Tensor
from torch.nn import functional as F

from ser.heads.ecoc import ECOC, favour, side_weights
from ser.parts import Head, Part, TrainingRows

Levels = Annotated[int, msgspec.Meta(ge=2, le=10_000)]


class GammaMemory(Part):
    """The training patterns, as both gamma heads consult them."""

    low: Tensor  # (width,)
    step: Tensor  # (width,)
    below: Tensor  # (width, levels + 1, classes): how many of a class's patterns lie below each level
    # With `exact_match`, the patterns that occur once, sorted by key:
    mixer: Tensor
    keys: Tensor
    patterns: Tensor
    labels: Tensor

    def __init__(self, levels: Levels, exact_match: bool) -> None:
        super().__init__()
        self.levels, self.exact_match = levels, exact_match

    @property
    def sizes(self) -> Tensor:
        """(classes,) patterns in each class."""
        return self.below[0, -1]

    @property
    def tolerance(self) -> float:
        """Scores are ratios: closer than float64's rounding of their sums, they are tied."""
        return 4 * torch.finfo(torch.float64).eps * len(self.low) * len(self.sizes)

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        low, high = inputs.amin(dim=0).double(), inputs.amax(dim=0).double()
        self.keep(low=low, step=torch.where(high > low, (high - low) / (self.levels - 1), 1))
        patterns = self.quantise(inputs)
        shape = (inputs.shape[1], self.levels + 1, len(rows.classes))
        cells = (patterns + (self._offsets() + 1)).mul_(shape[2]).add_(rows.labels[:, None])
        counts = cells.flatten().bincount(minlength=shape[0] * shape[1] * shape[2])
        self.keep(below=counts.view(shape).cumsum(dim=1).double())
        if self.exact_match:
            mixer = torch.randint(2**62, shape[:1], generator=rows.generator()).to(inputs.device)
            keys, order = (patterns * mixer).sum(dim=1).sort()
            _, group, copies = keys.unique_consecutive(return_inverse=True, return_counts=True)
            once = copies[group] == 1
            self.keep(mixer=mixer, keys=keys[once], labels=rows.labels[order[once]])
            self.keep(patterns=patterns[order[once]].short())

    def quantise(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> levels. Those outside the training range stay outside it."""
        levels = (inputs - self.low).div_(self.step).round_()
        return levels.clamp_(-self.levels, 2 * self.levels).long()  # farther than any θ reaches

    def scores(self, queries: Tensor, theta: int) -> Tensor:
        """Quantised (clips, width) -> (clips, classes): the paper's equation 17."""
        levels = torch.arange(-self.levels, 2 * self.levels + 1, device=queries.device)
        top, bottom = (levels + theta + 1).clamp(0, self.levels), (levels - theta).clamp(0, self.levels)
        matching = (self.below[:, top] - self.below[:, bottom]).flatten(0, 1)
        starts = torch.arange(len(self.low), device=queries.device) * len(levels) + self.levels
        return F.embedding_bag(queries + starts, matching, mode="sum") / self.sizes

    def recall(self, queries: Tensor) -> Tensor:
        """(clips,): the class of the one training pattern that a query equals, or -1 (step 6)."""
        if not self.exact_match or len(self.keys) == 0:
            return queries.new_full((len(queries),), -1)
        found = torch.searchsorted(self.keys, (queries * self.mixer).sum(dim=1)).clamp_max(len(self.keys) - 1)
        return torch.where((self.patterns[found] == queries).all(dim=1), self.labels[found], -1)

    def _offsets(self) -> Tensor:
        return torch.arange(len(self.low), device=self.low.device) * (self.levels + 1)


class Gamma(Head, kind="gamma"):
    """The class whose patterns match most features. θ grows for a query while its best score is tied."""

    def __init__(self, levels: Levels = 10, exact_match: bool = False) -> None:
        super().__init__()
        self.memory = GammaMemory(levels, exact_match)

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.memory.fit(inputs, rows)

    def forward(self, inputs: Tensor) -> Tensor:
        queries = self.memory.quantise(inputs)
        scores = self.memory.scores(queries, 0)
        for theta in range(1, self.memory.levels):
            tied = self._best(scores).sum(dim=1) > 1
            if not tied.any():
                break
            scores[tied] = self.memory.scores(queries[tied], theta)
        recalled = self.memory.recall(queries)
        return favour(scores, torch.where(recalled >= 0, recalled, self._best(scores).byte().argmax(dim=1)))

    def _best(self, scores: Tensor) -> Tensor:
        return scores >= scores.amax(dim=1, keepdim=True) - self.memory.tolerance


class GammaECOC(ECOC, kind="gamma_ecoc"):
    """A gamma classifier for each column. θ grows for each query and column alone.

    A side of a column scores the mean of its classes' scores. With `pooled` it scores the mean over its
    patterns, as in the paper, which suppresses rare classes.
    """

    sharpness = 2.0  # margins count features, and half of the columns part any two classes

    def __init__(self, levels: Levels = 10, exact_match: bool = False, pooled: bool = False) -> None:
        super().__init__()
        self.memory = GammaMemory(levels, exact_match)
        self.pooled = pooled

    def fit_columns(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.memory.fit(inputs, rows)

    def margins(self, inputs: Tensor) -> Tensor:
        memory = self.memory
        sizes = memory.sizes if self.pooled else torch.ones_like(memory.sizes)
        contrast = side_weights(self.code, sizes).diff(dim=0)[0]  # (classes, columns)
        queries = memory.quantise(inputs)
        margins = F.hardshrink(memory.scores(queries, 0) @ contrast, memory.tolerance)
        for theta in range(1, memory.levels):
            tied = (margins == 0).any(dim=1)
            if not tied.any():
                break
            wider = F.hardshrink(memory.scores(queries[tied], theta) @ contrast, memory.tolerance)
            margins[tied] = torch.where(margins[tied] == 0, wider, margins[tied])
        if not memory.exact_match:
            return margins
        recalled = memory.recall(queries)
        answers = (2 * self.code[recalled].double() - 1) * (margins.abs() + memory.tolerance)
        return torch.where(recalled[:, None] >= 0, answers, margins)
