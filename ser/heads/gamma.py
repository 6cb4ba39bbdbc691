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
from ser.support.distances import pieces

Levels = Annotated[int, msgspec.Meta(ge=2, le=10_000)]

EXACT_IN_FLOAT32 = 2**24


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
    # Derived, and not saved:
    matching: Tensor  # `_matching(0)`, which nearly every query needs alone
    origins: Tensor  # (width,): each feature's row of level 0 in it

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
        self.keep(below=self._histograms(inputs, rows).cumsum(dim=1).double())
        if self.exact_match:
            self._memorise(self.quantise(inputs), rows)
        self.build()

    def _histograms(self, inputs: Tensor, rows: TrainingRows) -> Tensor:
        """(width, 1 + levels, classes): a row of zeros, then how many patterns lie at each level."""
        width, classes = inputs.shape[1], len(rows.classes)
        counts = rows.labels.new_zeros(width, 1 + self.levels, classes)
        starts = torch.arange(width, dtype=torch.int32, device=inputs.device) * (1 + self.levels) + 1
        for piece, labels in zip(pieces(inputs, width), pieces(rows.labels.int(), width), strict=True):
            cells = labels[:, None].add(self.quantise(piece).add_(starts), alpha=classes)
            counts += cells.flatten().bincount(minlength=counts.numel()).view_as(counts)
        return counts

    def _memorise(self, patterns: Tensor, rows: TrainingRows) -> None:
        mixer = torch.randint(2**62, patterns.shape[1:], generator=rows.generator()).to(patterns.device)
        keys, order = (patterns * mixer).sum(dim=1).sort()
        _, group, copies = keys.unique_consecutive(return_inverse=True, return_counts=True)
        once = copies[group] == 1
        self.keep(mixer=mixer, keys=keys[once], labels=rows.labels[order[once]])
        self.keep(patterns=patterns[order[once]].short())

    def build(self) -> None:
        features = torch.arange(len(self.low), dtype=torch.int32, device=self.low.device)
        self.register_buffer("origins", features * (3 * self.levels + 1) + self.levels, persistent=False)
        self.register_buffer("matching", self._matching(0), persistent=False)

    def _matching(self, theta: int) -> Tensor:
        """(width · levels that a query can have, classes): the patterns within `theta` of each."""
        levels = torch.arange(-self.levels, 2 * self.levels + 1, device=self.below.device)
        top, bottom = (levels + theta + 1).clamp(0, self.levels), (levels - theta).clamp(0, self.levels)
        counts = (self.below[:, top] - self.below[:, bottom]).flatten(0, 1)
        # `embedding_bag` is over twenty times as fast in float32.
        return counts.float() if len(self.low) * self.sizes.max() <= EXACT_IN_FLOAT32 else counts

    def quantise(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> levels. Those outside the training range stay outside it."""
        levels = (inputs - self.low).div_(self.step).round_()
        return levels.clamp_(-self.levels, 2 * self.levels).int()  # farther than any θ reaches

    def scores(self, queries: Tensor, theta: int) -> Tensor:
        """Quantised (clips, width) -> (clips, classes) in float64: the paper's equation 17."""
        matching = self._matching(theta) if theta else self.matching
        return F.embedding_bag(queries + self.origins, matching, mode="sum") / self.sizes

    def recall(self, queries: Tensor) -> Tensor:
        """(clips,): the class of the one training pattern that a query equals, or -1 (step 6)."""
        if not self.exact_match or len(self.keys) == 0:
            return queries.new_full((len(queries),), -1)
        found = torch.searchsorted(self.keys, (queries * self.mixer).sum(dim=1)).clamp_max(len(self.keys) - 1)
        return torch.where((self.patterns[found] == queries).all(dim=1), self.labels[found], -1)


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
    contrast: Tensor  # (classes, columns): class scores to margins; derived, and not saved

    def __init__(self, levels: Levels = 10, exact_match: bool = False, pooled: bool = False) -> None:
        super().__init__()
        self.memory = GammaMemory(levels, exact_match)
        self.pooled = pooled
        # `build` would be too early, as the memory is loaded after this head.
        self.register_load_state_dict_post_hook(GammaECOC._weigh_sides)

    def fit_columns(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.memory.fit(inputs, rows)
        self._weigh_sides()

    def _weigh_sides(self, *_: object) -> None:
        sizes = self.memory.sizes if self.pooled else torch.ones_like(self.memory.sizes)
        false, true = side_weights(self.code, sizes)
        self.register_buffer("contrast", true - false, persistent=False)

    def _margins_at(self, queries: Tensor, theta: int) -> Tensor:
        """Quantised (clips, width) -> (clips, columns), exactly 0 where the sides are tied."""
        return F.hardshrink(self.memory.scores(queries, theta) @ self.contrast, self.memory.tolerance)

    def margins(self, inputs: Tensor) -> Tensor:
        memory = self.memory
        queries = memory.quantise(inputs)
        margins = self._margins_at(queries, 0)
        for theta in range(1, memory.levels):
            if int(margins.count_nonzero()) == margins.numel():
                break
            tied = (margins == 0).any(dim=1).nonzero()[:, 0]
            margins[tied] = margins[tied].where(margins[tied] != 0, self._margins_at(queries[tied], theta))
        if not memory.exact_match:
            return margins
        recalled = memory.recall(queries)
        answers = (2 * self.code[recalled].double() - 1) * (margins.abs() + memory.tolerance)
        return torch.where(recalled[:, None] >= 0, answers, margins)
