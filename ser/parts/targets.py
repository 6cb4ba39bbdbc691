"""What a fit learns to predict: classes, listeners' votes, or ratings.

`merit` judges outputs (clips, names) for tuning and early stopping. More is better.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor
from torch.nn import functional

from ser.support.concordance import concordance

Kind = Literal["classes", "votes", "ratings"]
MERITS = {"classes": "UAR", "votes": "log probability", "ratings": "concordance"}
LEAST_PROBABILITY = 1e-6  # so that a class that training lacked costs much, but not everything


@dataclass(frozen=True, eq=False)
class Classes:
    labels: Tensor  # (clips,) indices into `names`; in training, every class occurs
    names: tuple[str, ...]
    kind: ClassVar[Kind] = "classes"

    @property
    def expected(self) -> Tensor:
        """What a loss is handed."""
        return self.labels

    @property
    def matrix(self) -> Tensor:
        """(clips, names), for least squares."""
        return functional.one_hot(self.labels, len(self.names))

    @property
    def counts(self) -> Tensor:
        """(classes,) clips in each class."""
        return self.labels.bincount(minlength=len(self.names))

    @property
    def weights(self) -> Tensor:
        """(clips,) weights of mean 1 that give every class the same total."""
        return (len(self.labels) / (len(self.names) * self.counts))[self.labels]

    def take(self, clips: Tensor) -> "Classes":
        return Classes(self.labels[clips], self.names)

    def select(self, clips: Tensor) -> "Classes":
        """Classes that no longer occur are dropped."""
        own = self.take(clips)
        return own.among(tuple(self.names[index] for index in own.labels.unique().tolist()))

    def among(self, names: tuple[str, ...]) -> "Classes":
        """The same clips, whose labels must all be among `names`."""
        places = self.labels.new_tensor([names.index(name) if name in names else -1 for name in self.names])
        return Classes(places[self.labels], names)

    def merit(self, outputs: Tensor) -> float:
        """UAR."""
        right = self.labels.bincount((outputs.argmax(dim=1) == self.labels).double())
        return (right / self.labels.bincount()).nanmean().item()


@dataclass(frozen=True, eq=False)
class Votes(Classes):
    """A part that knows nothing of votes learns the labels."""

    shares: Tensor  # (clips, classes) of the listeners; each row sums to 1
    kind = "votes"

    @property
    def expected(self) -> Tensor:
        return self.shares

    @property
    def matrix(self) -> Tensor:
        return self.shares

    def take(self, clips: Tensor) -> "Votes":
        return Votes(self.labels[clips], self.names, self.shares[clips])

    def among(self, names: tuple[str, ...]) -> "Votes":
        """A clip with no vote among them counts for its label."""
        plain, shares = super().among(names), self.shares[:, [self.names.index(name) for name in names]]
        totals = shares.sum(dim=1, keepdim=True)
        return Votes(plain.labels, names, (shares / totals).where(totals > 0, plain.matrix))

    def merit(self, outputs: Tensor) -> float:
        """The mean log probability of a listener's vote."""
        logs = outputs.softmax(dim=1).clamp_min(LEAST_PROBABILITY).log()
        return (self.shares * logs).sum(dim=1).mean().item()


@dataclass(frozen=True, eq=False)
class Ratings:
    """Stages and heads get them with the training clips' mean at 0 and their deviation at 1."""

    values: Tensor  # (clips, ratings)
    names: tuple[str, ...]
    kind: ClassVar[Kind] = "ratings"

    @property
    def expected(self) -> Tensor:
        return self.values

    @property
    def matrix(self) -> Tensor:
        return self.values

    def take(self, clips: Tensor) -> "Ratings":
        return Ratings(self.values[clips], self.names)

    select = take

    def merit(self, outputs: Tensor) -> float:
        """The mean concordance."""
        both = torch.stack([outputs.double(), self.values.double()])
        variances, means = torch.var_mean(both, dim=1, correction=0)
        covariance = (both - means[:, None]).prod(dim=0).mean(dim=0)
        return concordance(covariance, variances.sum(dim=0), means[0] - means[1]).mean().item()


Target = Classes | Ratings


def loss_weights(target: Target) -> Tensor:
    """(clips,) for a loss on `expected`. Shares are not balanced, since probabilities must estimate them."""
    if target.kind == "classes" and isinstance(target, Classes):
        return target.weights
    return torch.ones(len(target.expected), device=target.expected.device)
