"""Support vector machines: solved by scikit-learn, kept and applied as tensors."""

import math
from typing import Literal

import torch
from torch import Tensor

from ser.heads.confidence import halves, sharpness
from ser.heads.trees import Forest
from ser.parts import Head, TrainingRows
from ser.stages.scaling import Standardise
from ser.support.distances import pieces, squared_distances
from ser.support.settings import Count, Positive

# Up to this many clips torch computes the whole kernel matrix, which libsvm does slowly on wide rows.
MOST_PRECOMPUTED = 5000

Kernel = Literal["rbf", "linear"]


class SVM(Head, kind="svm"):
    """One machine for each pair of classes. A class scores its worst margin against the others.

    A class that wins all its pairs therefore wins, as it would by voting. The kernel's scale is `gamma`
    over the number of inputs, and `c` is the cost of a clip inside the margin.
    """

    support: Tensor  # (vectors, width), standardised
    duals: Tensor  # (vectors, pairs)
    intercepts: Tensor  # (pairs,)
    pairs: Tensor  # (2, pairs): a positive margin favours the first class
    factor: Tensor  # margins to log odds, from machines that are solved on half the clips

    def __init__(
        self, c: Positive = 1.0, gamma: Positive = 1.0, kernel: Kernel = "rbf", balanced: bool = True
    ) -> None:
        super().__init__()
        self.c, self.gamma, self.kernel, self.balanced = c, gamma, kernel, balanced
        self.scale = Standardise()

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.fit_labels(inputs, rows.labels, rows)

    def fit_labels(self, inputs: Tensor, labels: Tensor, rows: TrainingRows) -> None:
        """Learn `labels` (clips,), which may merge the classes of `rows`. Those still set the weights."""
        self.scale.fit(inputs, rows)
        scaled, labels = self.scale(inputs), labels.cpu()
        weights = rows.weights.cpu() if self.balanced else torch.ones(len(labels))
        classes = int(labels.max()) + 1
        self.keep(
            pairs=torch.triu_indices(classes, classes, 1, device=inputs.device), factor=inputs.new_ones(())
        )
        held_out, tried = inputs.new_zeros(len(inputs), classes), torch.zeros_like(labels, dtype=torch.bool)
        for seen, unseen in halves(labels, rows.families.cpu()):
            self._solve(scaled[seen], labels[seen], weights[seen], rows.seed)
            held_out[unseen], tried[unseen] = self(inputs[unseen]), True
        self.factor.fill_(sharpness(held_out[tried], labels[tried], weights[tried]))
        self._solve(scaled, labels, weights, rows.seed)

    def _solve(self, scaled: Tensor, labels: Tensor, weights: Tensor, seed: int) -> None:
        from sklearn.svm import SVC

        data, kernel = scaled.double(), str(self.kernel)
        if len(data) <= MOST_PRECOMPUTED:
            data, kernel = self._similarities(data, data), "precomputed"
        elif kernel == "linear":
            data = data * math.sqrt(self.gamma / data.shape[1])
        solver = SVC(C=self.c, kernel=kernel, gamma=self.gamma / scaled.shape[1], random_state=seed)
        solver.fit(data.cpu().numpy(), labels.numpy(), weights.numpy())

        vectors = torch.tensor(solver.support_).long()
        sign = -1 if len(solver.classes_) == 2 else 1  # scikit-learn turns a lone pair round
        # A vector has one coefficient against each other class, in their order.
        against, owners = sign * torch.tensor(solver.dual_coef_).T, labels[vectors, None]
        first, second = self.pairs.cpu()
        duals = against[:, second - 1] * (owners == first) + against[:, first] * (owners == second)
        intercepts = sign * torch.tensor(solver.intercept_)
        self.keep(support=scaled[vectors], duals=duals.to(scaled), intercepts=intercepts.to(scaled))

    def margins(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, pairs)."""
        batches = pieces(self.scale(inputs), len(self.support))
        sums = [self._similarities(batch, self.support) @ self.duals for batch in batches]
        return torch.cat(sums) + self.intercepts

    def forward(self, inputs: Tensor) -> Tensor:
        margins = self.margins(inputs)
        classes = (1 + math.isqrt(1 + 8 * margins.shape[1])) // 2
        table = margins.new_full((len(margins), classes, classes), math.inf)
        first, second = self.pairs
        table[:, first, second], table[:, second, first] = margins, -margins
        return table.amin(dim=2) * self.factor

    def _similarities(self, rows: Tensor, others: Tensor) -> Tensor:
        scale = self.gamma / rows.shape[1]
        if self.kernel == "linear":
            return scale * rows @ others.T
        return squared_distances(rows, others).mul_(-scale).exp_()


class SVMTree(Head, kind="svm_tree"):
    """An SVM tells `neutral` from the rest, and a CART names the emotion. Without that class, the CART alone.

    A leaf is usually pure, so its shares are flattened by the tree's error rate inside the training rows.
    """

    is_neutral: Tensor  # (classes,)
    doubt: Tensor  # the share of probability that is spread evenly over the emotions

    def __init__(
        self,
        neutral: str | None = "neutral",
        c: Positive = 1.0,
        gamma: Positive = 1.0,
        min_leaf: Count = 1,
        balanced: bool = True,
    ) -> None:
        super().__init__()
        self.neutral, self.min_leaf, self.balanced = neutral, min_leaf, balanced
        self.gate = SVM(c, gamma, balanced=balanced)
        self.tree = Forest()

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        is_neutral = torch.tensor([name == self.neutral for name in rows.classes], device=rows.labels.device)
        neutral_clips = is_neutral[rows.labels]
        if is_neutral.any():
            self.gate.fit_labels(inputs, neutral_clips.long(), rows)
        emotional = (~neutral_clips).nonzero()[:, 0]
        inputs, rows = inputs[emotional.to(inputs.device)], rows.select(emotional)
        self.keep(is_neutral=is_neutral.to(inputs.device), doubt=inputs.new_tensor(self._doubt(inputs, rows)))
        self._grow(self.tree, inputs, rows, torch.arange(len(inputs)))

    def forward(self, inputs: Tensor) -> Tensor:
        shares = self.tree(inputs)[:, 0].to(inputs.dtype)
        emotions = (shares * (1 - self.doubt) + self.doubt / shares.shape[1]).log()
        # With the best emotion at 0, neutral wins exactly when the SVM says so.
        emotions = emotions - emotions.amax(dim=1, keepdim=True)
        if emotions.shape[1] == len(self.is_neutral):
            return emotions
        scores = self.gate(inputs).diff(dim=1).repeat(1, len(self.is_neutral))
        return scores.masked_scatter(~self.is_neutral, emotions)

    def _grow(self, tree: Forest, inputs: Tensor, rows: TrainingRows, clips: Tensor) -> None:
        weights = rows.weights if self.balanced else torch.ones(len(inputs))
        targets = rows.labels[clips, None]
        tree.fit(inputs[clips], targets, weights[clips], len(rows.classes), rows.seed, self.min_leaf)

    def _doubt(self, inputs: Tensor, rows: TrainingRows) -> float:
        """From the mistakes of trees that are grown on one half of each class and tried on the other."""
        classes = len(rows.classes)
        if classes == 1:
            return 0.0
        tree, mistakes, tried = Forest(), 0, 0
        for seen, unseen in halves(rows.labels.cpu(), rows.families.cpu()):
            self._grow(tree, inputs, rows, seen)
            guesses = tree(inputs[unseen])[:, 0].argmax(dim=1)
            mistakes += int((guesses.cpu() != rows.labels[unseen].cpu()).sum())
            tried += len(unseen)
        error = (mistakes + 1) / (tried + 2)
        return min(error * classes / (classes - 1), 0.99)  # below 1, so that the leaf still decides
