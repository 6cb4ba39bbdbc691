"""The training clips, as a fit may know them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ser.errors import UserError
from ser.parts.context import Context
from ser.parts.targets import Classes
from ser.support.folds import stratified

InnerFolds = list[tuple[Tensor, Tensor]]
FACTS = ("speakers", "genders", "origins", "distortions", "units")


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """All that a `fit` is handed besides its inputs: the target, facts about those clips, and the context."""

    target: Classes
    speakers: tuple[str, ...] = ()  # one a clip, "" where unknown
    genders: tuple[str, ...] = ()  # one a clip: "female", "male", or "" where unknown
    origins: tuple[int, ...] = ()  # one a clip: a distorted copy has its original's number
    distortions: tuple[str, ...] = ()  # one a clip, "" for an original
    units: tuple[int, ...] = ()  # one a clip: a speaker, group or duplicate that no inner fold may divide
    context: Context = field(default_factory=Context)

    @property
    def labels(self) -> Tensor:
        return self.target.labels

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.names

    @property
    def counts(self) -> Tensor:
        return self.target.counts

    @property
    def weights(self) -> Tensor:
        return self.target.weights

    @property
    def seed(self) -> int:
        return self.context.seed

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        """A newly seeded generator. Folds run side by side, so built-in parts never use the global one."""
        return torch.Generator(device).manual_seed(self.seed)

    def with_context(self, **changes: Any) -> "TrainingRows":
        return replace(self, context=replace(self.context, **changes))

    @property
    def families(self) -> Tensor:
        """(originals, versions): the indices of each original and its copies. Without copies, (clips, 1)."""
        device, versions = self.labels.device, max(1, len(set(self.distortions)))
        if not self.origins or len(set(self.origins)) * versions != len(self.origins):
            return torch.arange(len(self.labels), device=device)[:, None]
        return torch.tensor(self.origins, device=device).argsort(stable=True).view(-1, versions)

    def select(self, clips: Tensor) -> "TrainingRows":
        """One row for each index in `clips`, which may repeat."""
        indices, facts = clips.tolist(), {name: getattr(self, name) for name in FACTS}
        picked: dict[str, Any] = {name: tuple(map(c.__getitem__, indices)) for name, c in facts.items() if c}
        return replace(self, target=self.target.select(clips), **picked)

    def inner_folds(self, folds: int) -> InnerFolds:
        """Up to `folds` pairs of indices (train, held out), by speaker where speakers are known.

        A copy trains only beside its original, and only originals are held out.
        """
        labels = self.labels.cpu().numpy()
        units = np.unique(self.units or range(len(labels)), return_inverse=True)[1]
        original = np.array(self.distortions or [""] * len(labels)) == ""
        folds = min(folds, units.max() + 1, np.bincount(labels[original]).max())
        fold_of_unit = np.zeros(units.max() + 1, int)
        if folds > 1:
            fold_of_unit[units[original]] = stratified(
                labels[original], units[original], int(folds), self.seed
            )
        sides = [fold_of_unit[units] == fold for fold in np.unique(fold_of_unit)]
        pairs = [(~held, held & original) for held in sides if len(set(labels[~held])) > 1]
        if not pairs:
            raise UserError(
                "Tuning and fusion need more speakers or clips, to hold some out of a training fold."
            )
        on_device = [
            [torch.tensor(np.flatnonzero(side), device=self.labels.device) for side in pair] for pair in pairs
        ]
        return [(train, held) for train, held in on_device]
