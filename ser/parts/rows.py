"""The training clips, as a fit may know them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ser.errors import UserError
from ser.parts.context import Context
from ser.parts.targets import Classes, Target
from ser.support.folds import stratified

InnerFolds = list[tuple[Tensor, Tensor]]
FACTS = ("speakers", "genders", "origins", "distortions", "units")


@dataclass(frozen=True, eq=False)
class Development:
    """Clips for tuning and early stopping. They are neither trained on nor tested."""

    read: Callable[[], Any]
    target: Target

    @cached_property
    def inputs(self) -> Any:
        """`Inputs` like those of the fit, computed only if they are asked for."""
        return self.read()

    def map(self, transform: Callable[[Any], Any]) -> "Development":
        """With `transform` applied to each batch of the inputs."""
        return self.then(lambda inputs: inputs.map(transform))

    def then(self, step: Callable[[Any], Any]) -> "Development":
        return Development(torch.no_grad()(lambda: step(self.inputs)), self.target)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """All that a `fit` is handed besides its inputs: the target, facts about those clips, and the context."""

    target: Target
    speakers: tuple[str, ...] = ()  # one a clip, "" where unknown
    genders: tuple[str, ...] = ()  # one a clip: "female", "male", or "" where unknown
    origins: tuple[int, ...] = ()  # one a clip: a distorted copy has its original's number
    distortions: tuple[str, ...] = ()  # one a clip, "" for an original
    units: tuple[int, ...] = ()  # one a clip: a speaker, group or duplicate that no inner fold may divide
    context: Context = field(default_factory=Context)
    dev: Development | None = None

    @property
    def count(self) -> int:
        return len(self.target.expected)

    @property
    def device(self) -> torch.device:
        return self.target.expected.device

    @property
    def _classes(self) -> Classes:
        if not isinstance(self.target, Classes):
            raise UserError("A part of this method learns from labels, so it cannot take data.ratings.")
        return self.target

    @property
    def labels(self) -> Tensor:
        return self._classes.labels

    @property
    def classes(self) -> tuple[str, ...]:
        return self._classes.names

    @property
    def counts(self) -> Tensor:
        return self._classes.counts

    @property
    def weights(self) -> Tensor:
        """(clips,) of mean 1, which balance the classes if there are any."""
        is_rated = not isinstance(self.target, Classes)
        return torch.ones(self.count, device=self.device) if is_rated else self._classes.weights

    @property
    def groups(self) -> Tensor:
        """(groups, clips) masks, none empty: each class, or each rating's lowest and highest third."""
        if isinstance(self.target, Classes):
            return self.target.matrix.T.bool()
        values = self.target.values.T
        low, high = values.quantile(values.new_tensor([1 / 3, 2 / 3]), dim=1, keepdim=True)
        return torch.cat([values <= low, values >= high])

    @property
    def seed(self) -> int:
        return self.context.seed

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        """A newly seeded generator. Folds run side by side, so built-in parts never use the global one."""
        return torch.Generator(device).manual_seed(self.seed)

    def with_context(self, **changes: Any) -> "TrainingRows":
        return replace(self, context=replace(self.context, **changes))

    def with_dev(self, step: Callable[[Any], Any]) -> "TrainingRows":
        """With `step` applied to the development inputs, if there are any."""
        return replace(self, dev=self.dev and self.dev.then(step))

    @property
    def families(self) -> Tensor:
        """(originals, versions): the indices of each original and its copies. Without copies, (clips, 1)."""
        versions = max(1, len(set(self.distortions)))
        if not self.origins or len(set(self.origins)) * versions != len(self.origins):
            return torch.arange(self.count, device=self.device)[:, None]
        return torch.tensor(self.origins, device=self.device).argsort(stable=True).view(-1, versions)

    def select(self, clips: Tensor) -> "TrainingRows":
        """One row for each index in `clips`, which may repeat. The development clips are left behind."""
        indices, facts = clips.tolist(), {name: getattr(self, name) for name in FACTS}
        picked: dict[str, Any] = {name: tuple(map(c.__getitem__, indices)) for name, c in facts.items() if c}
        return replace(self, target=self.target.select(clips), dev=None, **picked)

    def inner_folds(self, folds: int) -> InnerFolds:
        """Up to `folds` pairs of indices (train, held out), by speaker where speakers are known.

        A copy trains only beside its original, and only originals are held out.
        """
        is_rated = not isinstance(self.target, Classes)
        labels = np.zeros(self.count, int) if is_rated else self.labels.cpu().numpy()
        units = np.unique(self.units or range(len(labels)), return_inverse=True)[1]
        original = np.array(self.distortions or [""] * len(labels)) == ""
        folds = min(folds, int(units.max()) + 1, int(np.bincount(labels[original]).max()))
        fold_of_unit = np.zeros(units.max() + 1, int)
        if folds > 1:
            fold_of_unit[units[original]] = stratified(labels[original], units[original], folds, self.seed)
        sides = [fold_of_unit[units] == fold for fold in np.unique(fold_of_unit)]
        kinds = np.arange(len(labels)) if is_rated else labels  # of which a fit needs two
        pairs = [(~held, held & original) for held in sides if len(set(kinds[~held])) > 1]
        if not pairs:
            raise UserError(
                "Tuning and fusion need more speakers or clips, to hold some out of a training fold."
            )
        on_device = [
            [torch.tensor(np.flatnonzero(side), device=self.device) for side in pair] for pair in pairs
        ]
        return [(train, held) for train, held in on_device]
