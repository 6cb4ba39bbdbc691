"""What a fit learns to predict."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Classes:
    labels: Tensor  # (clips,) indices into `names`; every class occurs
    names: tuple[str, ...]

    @property
    def counts(self) -> Tensor:
        """(classes,) clips in each class."""
        return self.labels.bincount(minlength=len(self.names))

    @property
    def weights(self) -> Tensor:
        """(clips,) weights of mean 1 that give every class the same total."""
        return (len(self.labels) / (len(self.names) * self.counts))[self.labels]

    def select(self, clips: Tensor) -> "Classes":
        """Classes that no longer occur are dropped."""
        present, labels = self.labels[clips].unique(return_inverse=True)
        return Classes(labels, tuple(self.names[index] for index in present.tolist()))
